/* SPDX-License-Identifier: GPL-2.0 */
/* The XRay sleds of AArch64. */
#ifndef XTRACE_SLED_H
#define XTRACE_SLED_H

#include <asm/insn.h>
#include <linux/preempt.h>

#define XT_SLED_SIZE 32
#define XT_SLED_JUMP (0x14000000 | XT_SLED_SIZE / AARCH64_INSN_SIZE) /* b .+32 */

/* Instructions have one length, so kprobes reads nothing that follows the one it is to probe. */
#define XT_KPROBES_DECODES_FUNCTION false

/* Whether @code begins as every kind of sled does: with a jump over the rest of it. */
static inline bool xt_begins_sled(const u8 *code)
{
	__le32 first;

	memcpy(&first, code, sizeof(first));
	return le32_to_cpu(first) == XT_SLED_JUMP;
}

/*
 * In a kprobe's handler: the interrupt levels of preempt_count() at the probe. A debug exception is
 * an NMI to RCU alone, and adds to none of them.
 */
static __always_inline unsigned int xt_count_before_breakpoint(void)
{
	return preempt_count();
}

#endif
