// SPDX-License-Identifier: GPL-2.0
/* What LTO inlines into host.c. */
#include "../programs/counted.h"

void f(void)
{
	COUNT();
}

void twice(void)
{
	COUNT();
}
