/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which calls of kernel functions count. Those that a handler makes are not the system's, so a
 * handler that calls anything holds the guard. That keeps interrupts off: the first and last
 * functions of an interrupt run at the level of what it interrupted, and would pass for ours.
 */
#ifndef XTRACE_GUARD_H
#define XTRACE_GUARD_H

#include <linux/irqflags.h>
#include <linux/sched/signal.h>

#include "probe.h"

#define XT_GUARD_PLAIN BIT(0)
#define XT_GUARD_NMI BIT(1)

DECLARE_PER_CPU(u8, xt_guards);

static __always_inline u8 xt_guard_bit(void)
{
	return in_nmi() ? XT_GUARD_NMI : XT_GUARD_PLAIN;
}

/* Whether the caller runs on behalf of a handler. With preemption off. */
static __always_inline bool xt_guard_held(void)
{
	const u8 guards = raw_cpu_read(xt_guards);

	return unlikely(guards) && (guards & xt_guard_bit());
}

/* Unless xt_guard_held(). Returns what xt_guard_leave() needs. */
static __always_inline unsigned long xt_guard_enter(void)
{
	unsigned long flags;

	local_irq_save(flags);
	raw_cpu_or(xt_guards, xt_guard_bit());
	barrier();
	return flags;
}

static __always_inline void xt_guard_leave(unsigned long flags)
{
	barrier();
	raw_cpu_and(xt_guards, (u8)~xt_guard_bit());
	local_irq_restore(flags);
}

/* Whether the set of @probe covers a call that the current task makes at interrupt level @context.
 */
static __always_inline bool xt_probe_covers(const struct xt_probe *probe, u8 context)
{
	return !probe->process || (!context && task_tgid(current) == probe->process);
}

/* Wait for every handler that keeps preemption off, even in idle code that RCU does not watch. */
void xt_handlers_sync(void);

#endif
