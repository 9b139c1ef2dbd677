// SPDX-License-Identifier: GPL-2.0
#include <linux/sched.h>
#include <linux/uprobes.h>

#include "capture.h"
#include "event.h"
#include "kretprobe.h"
#include "registers.h"
#include "ring.h"
#include "text.h"

static void emit(const struct xt_probe *probe, unsigned long sp, u64 data, u8 code, u8 context)
{
	if (context == XT_CONTEXT_USER)
		trace_xtrace_hit(probe, data, code, 0);
	else
		xt_ring_emit_data(probe, sp, data, code, 0, context);
}

static void emit_value(const struct xt_probe *probe, unsigned long sp, u64 capture, u64 value,
		       u8 context)
{
	if (upper_32_bits(value))
		emit(probe, sp, upper_32_bits(value), XTRACE_CODE_VALUE_HIGH, context);
	emit(probe, sp, capture << 32 | lower_32_bits(value), XTRACE_CODE_VALUE, context);
}

/* 0 if it cannot be read, or if a return probe may have replaced it. */
static unsigned long user_caller(const struct pt_regs *regs, unsigned long sp)
{
	const struct return_instance *pending = current->utask->return_instances;

	return pending && pending->stack == sp ? 0 : xt_user_return_address(regs, sp);
}

/* Likewise. */
static unsigned long kernel_caller(const struct pt_regs *regs, unsigned long sp)
{
	const struct llist_node *pending = xt_newest_hook();

	if (pending && xt_hook_frame(pending) == xt_kernel_frame(regs))
		return 0;
	return xt_kernel_return_address(regs, sp);
}

static void emit_caller(const struct xt_probe *probe, const struct pt_regs *regs, unsigned long sp,
			u8 context)
{
	const unsigned long caller =
		context == XT_CONTEXT_USER ? user_caller(regs, sp) : kernel_caller(regs, sp);

	if (caller)
		emit(probe, sp, caller, XTRACE_CODE_CALLER, context);
}

void xt_capture_send(const struct xt_probe *probe, u8 captures, struct pt_regs *regs,
		     unsigned long sp, u8 context)
{
	if (context == XT_CONTEXT_USER && !xt_user_is_native(regs))
		return;
	if (captures & XT_CALLER)
		emit_caller(probe, regs, sp, context);
	for (unsigned int i = 0; i < XTRACE_CAPTURE_ARGUMENTS; i++) {
		if (captures & BIT(i))
			emit_value(probe, sp, i, xt_argument(regs, i), context);
	}
	if (captures & XT_RESULT)
		emit_value(probe, sp, XTRACE_CAPTURE_RESULT, regs_return_value(regs), context);
}
