/* SPDX-License-Identifier: GPL-2.0 */
/* The reading end of one thread's ring. The target can write anything there, and in its slot. */
#pragma once

#include <stdbool.h>

#include "arch/runtime/layout.h"
#include "engine/event.h"

struct ring {
	struct slot *slot;
	const struct ring_event *events;
	uint64_t size; /* 0 if the slot has no ring */
	uint64_t tail;
	uint64_t lost; /* how much of the slot's count has been passed on */
	uint64_t hole, hole_since_ns;
};

/*
 * Pass on the events and losses of @thread, and return how many events that was. Unless @last, an
 * event that is still being written holds up those behind it for a while.
 */
uint64_t ring_drain(struct ring *ring, struct sink *sink, uint64_t thread, bool last);
