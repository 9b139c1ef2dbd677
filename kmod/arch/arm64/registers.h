/* SPDX-License-Identifier: GPL-2.0 */
/* What the handlers read from the saved registers of an arm64 task. */
#ifndef XTRACE_REGISTERS_H
#define XTRACE_REGISTERS_H

#include <linux/ptrace.h>

#include <xtrace/a64_condition.h>

#define XT_CONDITION_CODES A64_TEST_CODES

/* Whether the branch with the condition @code would be taken. */
static inline bool xt_condition_holds(const struct pt_regs *regs, u16 code)
{
	const bool carry = regs->pstate & PSR_C_BIT, zero = regs->pstate & PSR_Z_BIT;
	const bool negative = regs->pstate & PSR_N_BIT, overflow = regs->pstate & PSR_V_BIT;
	const bool at_least = negative == overflow;
	/* An odd code negates the even one before it, but the last two both mean "always". */
	const bool even[] = {
		zero, carry, negative, overflow, carry && !zero, at_least, at_least && !zero,
	};

	if (code & A64_TEST_KIND)
		return a64_test_holds(code, pt_regs_read_reg(regs, code & A64_TEST_REGISTER));
	return code / 2 >= ARRAY_SIZE(even) || even[code / 2] != (code & 1);
}

/* The stack pointer at the entry of the function that has just returned. RET pops nothing. */
static inline unsigned long xt_sp_before_return(struct pt_regs *regs)
{
	return user_stack_pointer(regs);
}

/* Whether a process's code follows the kernel's own calling convention. */
static inline bool xt_user_is_native(struct pt_regs *regs)
{
	return !compat_user_mode(regs);
}

/* Integer argument @index, of the first six. */
static inline unsigned long xt_argument(const struct pt_regs *regs, unsigned int index)
{
	return regs->regs[index];
}

/*
 * The link register without its signature, which it has after a PACIASP. XPACLRI needs no key,
 * serves both halves of the address space, and is a no-op where nothing can be signed.
 */
static inline unsigned long xt_link_register(const struct pt_regs *regs)
{
	register unsigned long address asm("x30") = regs->regs[30];

	asm("hint #7" : "+r"(address));
	return address;
}

/* Where the function that was entered with the stack pointer @sp returns to; 0 if unknown. */
static inline unsigned long xt_user_return_address(const struct pt_regs *regs, unsigned long sp)
{
	return xt_link_register(regs);
}

static inline unsigned long xt_kernel_return_address(const struct pt_regs *regs, unsigned long sp)
{
	return xt_link_register(regs);
}

#endif
