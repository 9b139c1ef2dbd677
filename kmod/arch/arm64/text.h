/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's own code on AArch64, and what ftrace and return hooks do to it. */
#ifndef XTRACE_TEXT_H
#define XTRACE_TEXT_H

#include <asm/debug-monitors.h>
#include <asm/insn.h>
#include <linux/ftrace.h>
#include <linux/kallsyms.h>
#include <linux/sched/task_stack.h>
#include <linux/string.h>
#include <linux/uaccess.h>

#include "compat.h"

#define XT_INSN_BTI_C 0xd503245f
#define XT_INSN_NOP 0xd503201f
#define XT_INSN_SAVE_LR 0xaa1e03e9 /* mov x9, x30 */

#define XT_FP 29
#define XT_LR 30

/* The image lies among the modules, and its bounds are not exported. Other code has an [owner]. */
static inline bool xt_in_kernel_image(unsigned long address)
{
	char text[KSYM_SYMBOL_LEN];

	sprint_symbol(text, address);
	return strchr(text, '+') && !strchr(text, '[');
}

/* Whether @found is @wanted, or else somebody's kprobe, which may cover it. */
static inline bool xt_may_be(__le32 found, u32 wanted)
{
	return le32_to_cpu(found) == wanted || le32_to_cpu(found) == BRK64_OPCODE_KPROBES;
}

/* ftrace's pair of instructions. Kprobes refuses the second, which is the site. */
static inline bool xt_is_ftrace_pair(const __le32 *code)
{
	const u32 second = le32_to_cpu(code[1]);

	return xt_may_be(code[0], XT_INSN_SAVE_LR) &&
	       (second == XT_INSN_NOP || aarch64_insn_is_bl(second));
}

/* The address that ftrace gives its handlers for @function, or 0 if no site can be there. */
static inline unsigned long xt_ftrace_site(unsigned long function)
{
	__le32 code[3];

	if (!IS_ALIGNED(function, AARCH64_INSN_SIZE) ||
	    copy_from_kernel_nofault(code, (void *)function, sizeof(code)))
		return 0;
	if (xt_is_ftrace_pair(code))
		return function + AARCH64_INSN_SIZE;
	if (xt_may_be(code[0], XT_INSN_BTI_C) && xt_is_ftrace_pair(code + 1))
		return function + 2 * AARCH64_INSN_SIZE;
	return 0;
}

/* How to name @site in a filter. It never begins a symbol, so ftrace takes no other for it. */
static inline unsigned long xt_ftrace_filter_address(unsigned long site)
{
	return site;
}

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_ARGS

/* The arguments and the frame at a function's entry. ftrace has no pt_regs, so @room is used. */
static __always_inline struct pt_regs *xt_ftrace_entry_regs(struct ftrace_regs *regs,
							    struct pt_regs *room)
{
	memcpy(room->regs, xt_ftrace_saved(regs)->regs, sizeof(xt_ftrace_saved(regs)->regs));
	room->regs[XT_FP] = xt_ftrace_saved(regs)->fp;
	room->regs[XT_LR] = xt_ftrace_saved(regs)->lr;
	room->sp = xt_ftrace_saved(regs)->sp;
	return room;
}

/*
 * Let the function return to where @entry now says. The site comes before the function signs its
 * return address or pushes it on a shadow call stack, so both take the new one.
 */
static __always_inline void xt_ftrace_redirect(struct ftrace_regs *regs,
					       const struct pt_regs *entry)
{
	xt_ftrace_saved(regs)->lr = entry->regs[XT_LR];
}

#else

/* Even without FTRACE_OPS_FL_SAVE_REGS these are saved, and the link register is loaded again. */
static __always_inline struct pt_regs *xt_ftrace_entry_regs(struct ftrace_regs *regs,
							    struct pt_regs *room)
{
	return (struct pt_regs *)regs;
}

static __always_inline void xt_ftrace_redirect(struct ftrace_regs *regs,
					       const struct pt_regs *entry)
{
}

#endif

/*
 * Whether a function that is entered with @regs must keep its return address. Debug exceptions are
 * masked wherever that is so:
 *
 * - in a kprobe's handler, whose state the return trampoline would clear;
 * - while a CPU powers down, from where calls do not return;
 * - while KVM's vectors are installed, which cannot take the trampoline's breakpoint.
 *
 * They are also masked on the way from and to user space, which is harmless. That is so near the
 * top of the stack that no second exception's registers would fit.
 */
static __always_inline bool xt_return_is_fixed(struct pt_regs *regs)
{
	const unsigned long depth = (unsigned long)task_pt_regs(current) - regs->sp;

	return (read_sysreg(daif) & PSR_D_BIT) &&
	       (depth >= sizeof(*regs) || (current->flags & PF_KTHREAD));
}

/* At a function's entry: what a return hook knows its frame by. */
static __always_inline unsigned long xt_kernel_frame(const struct pt_regs *regs)
{
	return regs->regs[XT_FP];
}

#endif
