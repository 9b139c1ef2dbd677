/* SPDX-License-Identifier: GPL-2.0 */
/* A client's per-CPU rings, which take the events of its kernel sets. */
#ifndef XTRACE_RING_H
#define XTRACE_RING_H

#include "probe.h"

struct file;

struct xt_rings_shape {
	u32 cpus;
	u32 slots;
};

/*
 * The rings last as long as the file, and a client without any has its events discarded. -EBUSY if
 * it has some, -ENOSPC past a limit.
 */
struct file *xt_rings_open(u32 client_id, struct xt_rings_shape *shape);

/*
 * In any context, with preemption off. @sp is the stack pointer and @context is
 * interrupt_context_level() as they were at the function's entry, since some functions change the
 * latter. @flags are those of struct xtrace_record. The event bears @data, and @sp only tells its
 * thread.
 */
void xt_ring_emit_data(const struct xt_probe *probe, u64 sp, u64 data, u8 code, u8 flags,
		       u8 context);

static __always_inline void xt_ring_emit(const struct xt_probe *probe, u64 sp, u8 code, u8 flags,
					 u8 context)
{
	xt_ring_emit_data(probe, sp, sp, code, flags, context);
}

#endif
