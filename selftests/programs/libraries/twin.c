// SPDX-License-Identifier: GPL-2.0
/* Built twice, with names of one length, so that both libraries have their code at one offset. */
static volatile unsigned long calls;

static const char *NAME(void)
{
	calls++;
	return __func__;
}

const char *(*const entry)(void) = NAME;
