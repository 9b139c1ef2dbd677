// SPDX-License-Identifier: GPL-2.0
#include "arch/counter.h"

/* The architecture requires it of the system counter. */
bool counter_is_steady(void)
{
	return true;
}

uint64_t counter_frequency(void)
{
	uint64_t hertz;

	__asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
	return (uint32_t)hertz;
}
