/* SPDX-License-Identifier: GPL-2.0 */
/* The records that a timed probe sends besides its calls. For handlers: nothing here faults. */
#ifndef XTRACE_CAPTURE_H
#define XTRACE_CAPTURE_H

#include "probe.h"
#include "uprobe.h"

struct pt_regs;

/* In place of a kernel event's context: the records are of a process. */
#define XT_CONTEXT_USER U8_MAX

/*
 * Send those of @captures, a mask of enum xtrace_capture, that can be read. @sp is the stack
 * pointer at the function's entry. In the kernel, the rules of xt_ring_emit() hold.
 */
void xt_capture_send(const struct xt_probe *probe, u8 captures, struct pt_regs *regs,
		     unsigned long sp, u8 context);

/* The same for those that are due at this point, and that the probe has. */
static __always_inline void xt_capture(const struct xt_probe *probe, u8 due, struct pt_regs *regs,
				       unsigned long sp, u8 context)
{
	const u8 captures = READ_ONCE(probe->captures) & due;

	if (unlikely(captures))
		xt_capture_send(probe, captures, regs, sp, context);
}

#define XT_ARGUMENTS (BIT(XTRACE_CAPTURE_ARGUMENTS) - 1)
#define XT_RESULT BIT(XTRACE_CAPTURE_RESULT)
#define XT_CALLER BIT(XTRACE_CAPTURE_CALLER)

/* What is due before the record of @site, and after it. */
static __always_inline u8 xt_due_before(const struct xt_site *site)
{
	if (site->effect == XTRACE_EFFECT_ADD)
		return XT_CALLER;
	return site->is_exit ? XT_RESULT : 0;
}

static __always_inline u8 xt_due_after(const struct xt_site *site)
{
	return site->effect == XTRACE_EFFECT_ADD ? XT_ARGUMENTS : 0;
}

#endif
