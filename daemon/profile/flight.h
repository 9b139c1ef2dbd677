/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The flight recorder. While a thread is inside a call that has a threshold, all its events go
 * through pair_event(), which tells these functions of each call that begins or ends.
 */
#pragma once

#include "profile/timeline.h"

struct frame;
struct thread;

/* A span whose call has not ended. */
struct open_span {
	uint64_t calls_before;
	uint32_t level; /* of its frame */
	uint32_t span;
	uint32_t limit; /* where the timeline of the innermost call with a threshold is full */
};

/* A thread's part. Nested calls with thresholds share the spans. A zeroed one is idle. */
struct flight {
	ARRAY(struct span) spans;
	ARRAY(struct open_span) open;
	uint64_t calls;
	uint64_t last_ns; /* of the last event that has been paired */
	struct held_value {
		bool held;
		uint32_t function;
		uint64_t value;
	} high, result;
};

/* The first event from @next on that the recorder must see, or @end. */
const struct event *flight_next(const struct thread *thread, const struct event *next,
				const struct event *end);

/* The top frame is a new call. */
void flight_enter(struct thread *thread);
/* @frame, which was on top, has been timed. */
void flight_leave(struct thread *thread, const struct frame *frame, uint64_t end_ns, bool cut);
/* @event has been paired. */
void flight_event(struct thread *thread, struct event event);
/* Give up the open timelines, and their memory. */
void flight_drop(struct thread *thread);
