/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The code of a site's condition on AArch64, which the daemon makes and the probes evaluate. That
 * of a B.cond is its low four bits. CBZ, CBNZ, TBZ and TBNZ test a register, and have these fields.
 */
#ifndef XTRACE_A64_CONDITION_H
#define XTRACE_A64_CONDITION_H

#include <linux/types.h>

#define A64_TEST_REGISTER 0x1f /* the last is the zero register */
#define A64_TEST_BIT_SHIFT 5   /* of the six bits that say which is tested */
#define A64_TEST_NONZERO 0x800
#define A64_TEST_KIND 0x3000 /* 0 for the flags, or one of: */
#define A64_TEST_W 0x1000
#define A64_TEST_X 0x2000
#define A64_TEST_BIT 0x3000
#define A64_TEST_CODES 0x4000

/* Whether the branch with @code, which tests a register that holds @value, is taken. */
static inline __attribute__((always_inline)) int a64_test_holds(__u32 code, __u64 value)
{
	if ((code & A64_TEST_KIND) == A64_TEST_W)
		value = (__u32)value;
	else if ((code & A64_TEST_KIND) == A64_TEST_BIT)
		value = value >> (code >> A64_TEST_BIT_SHIFT & 63) & 1;
	return !value == !(code & A64_TEST_NONZERO);
}

#endif
