/* SPDX-License-Identifier: GPL-2.0 */
/* What a budget knows of one probe. Under the tracee's lock. Rates are calls per nanosecond. */
#pragma once

#include "engine/engine.h"
#include "profile/snapshot.h"
#include "session/budget/estimate.h"

struct gauge {
	struct probe *probe;
	enum pace pace, next_pace;
	enum pace limit; /* the furthest that sessions without a budget let it go */
	bool listed;	 /* by the governor */
	bool in_window;
	bool is_reference;
	struct price price; /* without what such sessions pay for */

	uint64_t calls; /* the probe's total, when it was last read */
	uint64_t fresh; /* calls since the last plan */
	double burst;	/* its rate before the last look */
	double usual;	/* its rate over the last second or so */
	double weight;	/* the key of the last sort */

	uint64_t calls_at_opening; /* of its window */
	uint64_t off_since_ns;	   /* 0 unless it is off now */
	uint64_t off_ns;	   /* time off that no estimate covers yet */
	uint64_t reference_before; /* the meter's reference calls when that time began */
	struct estimate unseen;
	uint32_t spells[PACES]; /* how often it has entered each pace */
};

struct gauges {
	struct gauge **items;
	size_t count;
	size_t capacity;
};

/* By falling weight. */
void gauges_sort(struct gauges *gauges);

static inline bool gauge_is_timed(const struct gauge *gauge)
{
	return gauge->probe->level == PROBE_TIME;
}

/* What one call costs under @throttle, if reading a timed one takes the daemon @reading_ns. */
static inline double gauge_price(const struct gauge *gauge, enum throttle throttle,
				 double reading_ns)
{
	if (throttle == THROTTLE_NONE && gauge_is_timed(gauge))
		return gauge->price.timed_ns + reading_ns;
	return gauge->price.counted_ns;
}

/* The throttle that it has outside its windows. */
static inline enum throttle gauge_rest(const struct gauge *gauge)
{
	if (gauge->pace == PACE_SAMPLED)
		return THROTTLE_OFF;
	return gauge->pace == PACE_COUNTED ? THROTTLE_COUNT : THROTTLE_NONE;
}

/* Follow the probe's throttle, which may have changed at @now. */
void gauge_clock(struct gauge *gauge, uint64_t now);
