/* SPDX-License-Identifier: GPL-2.0 */
/* A client's per-CPU rings, which take the events of its kernel sets. */
#ifndef XTRACE_RING_H
#define XTRACE_RING_H

#include "probe.h"

/*
 * In any context, with preemption off. @context is interrupt_context_level() as it was at the
 * function's entry, since some functions change it. @flags are those of struct xtrace_record.
 */
void xt_ring_emit(const struct xt_probe *probe, u64 sp, u8 code, u8 flags, u8 context);

#endif
