/* SPDX-License-Identifier: GPL-2.0 */
/* What the handlers read from the saved registers of an x86 task. */
#ifndef XTRACE_REGISTERS_H
#define XTRACE_REGISTERS_H

#include <asm/processor-flags.h>
#include <linux/ptrace.h>
#include <linux/uaccess.h>

#define XT_CONDITION_CODES 16

/* Whether a conditional jump with @code, the low four bits of its opcode, would be taken. */
static inline bool xt_condition_holds(const struct pt_regs *regs, u16 code)
{
	const bool carry = regs->flags & X86_EFLAGS_CF, zero = regs->flags & X86_EFLAGS_ZF;
	const bool sign = regs->flags & X86_EFLAGS_SF, overflow = regs->flags & X86_EFLAGS_OF;
	const bool parity = regs->flags & X86_EFLAGS_PF, less = sign != overflow;
	/* An odd code negates the even one before it. */
	const bool even[XT_CONDITION_CODES / 2] = {
		overflow, carry, zero, carry || zero, sign, parity, less, less || zero,
	};

	return even[code / 2] != (code & 1);
}

/* The stack pointer at the entry of the function that has just returned. */
static inline unsigned long xt_sp_before_return(struct pt_regs *regs)
{
	return user_stack_pointer(regs) - (user_64bit_mode(regs) ? sizeof(u64) : sizeof(u32));
}

/* Whether a process's code follows the kernel's own calling convention. */
static inline bool xt_user_is_native(struct pt_regs *regs)
{
	return user_64bit_mode(regs);
}

/* Integer argument @index, of the first six. ftrace saves these even when it saves few others. */
static inline unsigned long xt_argument(const struct pt_regs *regs, unsigned int index)
{
	const unsigned long arguments[] = {
		regs->di, regs->si, regs->dx, regs->cx, regs->r8, regs->r9,
	};

	return arguments[index];
}

/* Where the function that was entered with the stack pointer @sp returns to; 0 if unknown. */
static inline unsigned long xt_user_return_address(const struct pt_regs *regs, unsigned long sp)
{
	unsigned long address;

	if (copy_from_user_nofault(&address, (const void __user *)sp, sizeof(address)))
		return 0;
	return address;
}

/* The call has just written that word, so it can be read. */
static inline unsigned long xt_kernel_return_address(const struct pt_regs *regs, unsigned long sp)
{
	return *(const unsigned long *)sp;
}

#endif
