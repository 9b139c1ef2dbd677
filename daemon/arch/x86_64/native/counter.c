// SPDX-License-Identifier: GPL-2.0
#include "arch/counter.h"

#include <cpuid.h>

#define LEAF_POWER 0x80000007
#define INVARIANT_TSC (1U << 8)

bool counter_is_steady(void)
{
	unsigned int eax, ebx, ecx, edx;

	return __get_cpuid(LEAF_POWER, &eax, &ebx, &ecx, &edx) && (edx & INVARIANT_TSC);
}

uint64_t counter_frequency(void)
{
	return 0;
}
