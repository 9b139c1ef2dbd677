/* SPDX-License-Identifier: GPL-2.0 */
/* The slow calls that the flight recorder has kept, as part of a snapshot. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "engine/event.h"

#define SLOW_CALLS_MAX 10U	   /* kept of one function */
#define TIMELINE_SPANS_MAX 4096U   /* of one slow call, with itself */
#define RECORDER_SPANS_MAX 131072U /* beneath all the slow calls of a profile */

/* One call in a timeline. Spans are in the order of their entries; a tail call is one deeper. */
struct span {
	uint64_t start_ns; /* since the entry of the slow call */
	uint64_t duration_ns;
	uint64_t values[CAPTURE_RESULT + 1];
	uint32_t function;
	uint32_t depth;	   /* 0 for the slow call */
	uint32_t captured; /* the CAPTURE_BIT()s of the values that are set */
	bool tail;	   /* it was entered by a tail jump */
	bool cut;	   /* timed only up to a tail jump into untraced code */
	bool unwound;	   /* it was not seen to return, and ends at the last event inside it */
	bool running;	   /* it has no duration yet; never so in a snapshot */
};

/*
 * Copy the first of @count spans, the running ones, and at most the @wanted longest others. A span
 * that goes takes those beneath it along. @to may be @from. Returns how many were copied.
 */
uint32_t spans_thin(struct span *to, const struct span *from, uint32_t count, uint32_t wanted);

struct slow_call {
	uint64_t time_ns; /* of its entry, on CLOCK_REALTIME */
	uint64_t duration_ns;
	uint64_t calls; /* in its whole timeline, or 0 if that is unknown */
	uint32_t pid, thread;
	uint32_t first_span, n_spans; /* at least one, which is the call itself */
};

static inline bool slow_call_is_truncated(const struct slow_call *call)
{
	return call->calls != call->n_spans;
}

/* A function that has a threshold. */
struct threshold {
	uint32_t function;
	uint64_t slow_ns;
	uint64_t slow_calls; /* kept or not */
};

struct timelines {
	ARRAY(struct threshold) thresholds;
	ARRAY(struct slow_call) calls; /* the slowest first */
	ARRAY(struct span) spans;      /* of one call after another */
};
