/* SPDX-License-Identifier: GPL-2.0 */
/* What a BPF program on a uprobe must know of x86-64. The daemon can include this too. */
#pragma once

#include <linux/types.h>

/* SP at a function's entry = SP at its return probe + this. */
#define TRAP_RETURN_SP_OFFSET (-8)

/* The program's context, which is the kernel's struct pt_regs. */
struct trap_regs {
	__u64 r15, r14, r13, r12, fp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
	__u64 ip, cs, flags, sp, ss;
};

/* The six integer arguments and then the result, as an initializer. */
#define TRAP_VALUES(regs)                                                                          \
	{                                                                                          \
		(regs)->di, (regs)->si, (regs)->dx, (regs)->cx, (regs)->r8, (regs)->r9, (regs)->ax \
	}

/* Where the return address lies at an entry site. No register holds it. */
#define TRAP_CALLER_SLOT(entry_sp, fp, from_fp) (entry_sp)
#define TRAP_LINK(regs) 0

enum trap_flag_bit {
	TRAP_CARRY = 0,
	TRAP_PARITY = 2,
	TRAP_ZERO = 6,
	TRAP_SIGN = 7,
	TRAP_OVERFLOW = 11,
};

/* Where in struct trap_regs the register lies that a jump tests; -1, as none does. */
static inline __attribute__((always_inline)) int trap_tested_offset(__u32 code
								    __attribute__((unused)))
{
	return -1;
}

/* Whether a jump with the condition code @code, the low four bits of its opcode, is taken. */
static inline __attribute__((always_inline)) int
trap_jump_is_taken(__u64 flags, __u64 tested __attribute__((unused)), __u32 code)
{
	const __u32 carry = flags >> TRAP_CARRY & 1, parity = flags >> TRAP_PARITY & 1;
	const __u32 zero = flags >> TRAP_ZERO & 1, sign = flags >> TRAP_SIGN & 1;
	const __u32 overflow = flags >> TRAP_OVERFLOW & 1, less = sign ^ overflow;
	/* The even codes in order: o, b, e, be, s, p, l, le. Each odd one is the opposite. */
	const __u32 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
			    parity << 5 | less << 6 | (less | zero) << 7;

	return (int)((holds >> (code >> 1 & 7) ^ code) & 1);
}
