/* SPDX-License-Identifier: GPL-2.0 */
/* The XRay sleds of x86-64. */
#ifndef XTRACE_SLED_H
#define XTRACE_SLED_H

#include <asm/text-patching.h>
#include <linux/preempt.h>

#define XT_SLED_SIZE 11

/* Kprobes finds the boundaries of instructions by decoding all up to the next symbol. */
#define XT_KPROBES_DECODES_FUNCTION true

/* Whether @code begins as a sled does: with a jump over the rest of it, or with a return. */
static inline bool xt_begins_sled(const u8 *code)
{
	return code[0] == RET_INSN_OPCODE ||
	       (code[0] == JMP8_INSN_OPCODE && code[1] == XT_SLED_SIZE - JMP8_INSN_SIZE);
}

/* In a kprobe's handler: preempt_count() at the probe. A kernel's breakpoint enters as an NMI. */
static __always_inline unsigned int xt_count_before_breakpoint(void)
{
	return preempt_count() - (NMI_OFFSET + HARDIRQ_OFFSET);
}

#endif
