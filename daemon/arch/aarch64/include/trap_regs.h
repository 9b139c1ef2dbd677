/* SPDX-License-Identifier: GPL-2.0 */
/* What a BPF program on a uprobe must know of AArch64. The daemon can include this too. */
#pragma once

#include <linux/types.h>

#include "xtrace/a64_condition.h"

/* SP at a function's entry = SP at its return probe + this. A call pushes nothing. */
#define TRAP_RETURN_SP_OFFSET 0

/* The program's context, which is the kernel's struct user_pt_regs. */
struct trap_regs {
	__u64 x[29], fp, lr, sp, ip, flags;
};

/* The first six integer arguments and then the result, as an initializer. */
#define TRAP_VALUES(regs)                                                             \
	{                                                                             \
		(regs)->x[0], (regs)->x[1], (regs)->x[2], (regs)->x[3], (regs)->x[4], \
			(regs)->x[5], (regs)->x[0]                                    \
	}

/*
 * Where the return address lies at an entry site, or 0 if it is in TRAP_LINK(). A site that goes by
 * the frame pointer follows the prologue, which has made a frame record. It may be signed.
 */
#define TRAP_CALLER_SLOT(entry_sp, fp, from_fp) ((from_fp) ? (fp) + 8 : 0)
#define TRAP_LINK(regs) ((regs)->lr)

enum trap_flag_bit {
	TRAP_OVERFLOW = 28,
	TRAP_CARRY = 29,
	TRAP_ZERO = 30,
	TRAP_NEGATIVE = 31,
};

/* Where in struct trap_regs the register lies that a branch tests; -1 for flags, or for zero. */
static inline __attribute__((always_inline)) int trap_tested_offset(__u32 code)
{
	const __u32 name = code & A64_TEST_REGISTER;

	return (code & A64_TEST_KIND) && name != A64_TEST_REGISTER ? (int)(name * sizeof(__u64)) :
								     -1;
}

/* Whether the branch with the condition @code is taken. @tested is that register's value, or 0. */
static inline __attribute__((always_inline)) int trap_jump_is_taken(__u64 flags, __u64 tested,
								    __u32 code)
{
	const __u32 carry = flags >> TRAP_CARRY & 1, zero = flags >> TRAP_ZERO & 1;
	const __u32 negative = flags >> TRAP_NEGATIVE & 1, overflow = flags >> TRAP_OVERFLOW & 1;
	const __u32 at_least = negative ^ overflow ^ 1, nonzero = zero ^ 1;
	/* The even codes in order: eq, cs, mi, vs, hi, ge, gt, al. Each odd one is the opposite. */
	const __u32 holds = zero | carry << 1 | negative << 2 | overflow << 3 |
			    (carry & nonzero) << 4 | at_least << 5 | (at_least & nonzero) << 6 |
			    1U << 7;

	if (code & A64_TEST_KIND)
		return a64_test_holds(code, tested);
	/* But for the last, which also means "always". */
	return code == 15 || ((holds >> (code >> 1 & 7) ^ code) & 1);
}
