/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's own code on x86, and what ftrace does to it. */
#ifndef XTRACE_TEXT_H
#define XTRACE_TEXT_H

#include <asm/ibt.h>
#include <asm/nops.h>
#include <asm/text-patching.h>
#include <linux/ftrace.h>
#include <linux/kallsyms.h>
#include <linux/string.h>
#include <linux/uaccess.h>

static inline bool xt_in_kernel_image(unsigned long address)
{
	return address >= __START_KERNEL_map && address < MODULES_VADDR;
}

static inline bool xt_starts_symbol(unsigned long address)
{
	char text[KSYM_SYMBOL_LEN];

	sprint_symbol(text, address);
	return strstr(text, "+0x0/");
}

/* The address that ftrace gives its handlers for @function, or 0 if no site can be there. */
static inline unsigned long xt_ftrace_site(unsigned long function)
{
	static const u8 nop[] = { BYTES_NOP5 };
	unsigned long site = function;
	u8 code[sizeof(nop)];
	u32 first;

	if (copy_from_kernel_nofault(&first, (void *)function, sizeof(first)))
		return 0;
	if (is_endbr(first))
		site += ENDBR_INSN_SIZE;
	if (copy_from_kernel_nofault(code, (void *)site, sizeof(code)))
		return 0;
	if (!memcmp(code, nop, sizeof(nop)))
		return site;
	/* Another tracer may be rewriting the site, which then starts with a breakpoint. */
	if (code[0] != nop[0] && code[0] != CALL_INSN_OPCODE && code[0] != INT3_INSN_OPCODE)
		return 0;
	/* A byte beside a site or within it can look the same, and ftrace would take that site. */
	return xt_starts_symbol(function) ? site : 0;
}

/*
 * How to name @site in a filter. Given the first byte of a symbol, ftrace would settle for any site
 * up to the next symbol, such as that of a discarded weak function.
 */
static inline unsigned long xt_ftrace_filter_address(unsigned long site)
{
	return site + 1;
}

/* Without FTRACE_OPS_FL_SAVE_REGS this has the stack pointer, which is all a return hook needs. */
static __always_inline struct pt_regs *xt_ftrace_entry_regs(struct ftrace_regs *regs,
							    struct pt_regs *room)
{
	return (struct pt_regs *)regs;
}

/* Let the function return to where a hook has sent @entry. The hook has written to the stack. */
static __always_inline void xt_ftrace_redirect(struct ftrace_regs *regs,
					       const struct pt_regs *entry)
{
}

/* Whether a function must keep its return address. A breakpoint's handler is an NMI here. */
static __always_inline bool xt_return_is_fixed(struct pt_regs *regs)
{
	return false;
}

/* At a function's entry: what a return hook knows its frame by. */
static __always_inline unsigned long xt_kernel_frame(const struct pt_regs *regs)
{
	return regs->sp;
}

#endif
