// SPDX-License-Identifier: GPL-2.0
#include "session/budget/plan.h"

/* A probe that is down looks this much dearer, so one near the line does not go to and fro. */
#define STICKINESS 2
/* The part of the target's time that a burst of counted calls may take. */
#define BURST_SHARE 0.15

/* One pass over the probes: the dearest go to @pace, until the others fit in @room. */
struct cut {
	enum pace pace;
	double room;
	double burst_scale; /* 0 to go by the usual rates */
};

static double rate_of(const struct gauge *gauge, const struct cut *cut)
{
	if (cut->burst_scale > 0)
		return gauge->burst * cut->burst_scale;
	return gauge->usual * (gauge->pace >= cut->pace ? STICKINESS : 1);
}

/* What going to @pace from the one before saves on each call. */
static double saving(const struct gauge *gauge, enum pace pace, double reading_ns)
{
	if (gauge->limit < pace || gauge->next_pace >= pace)
		return 0;
	if (pace == PACE_SAMPLED)
		return gauge->price.counted_ns;
	return gauge_price(gauge, THROTTLE_NONE, reading_ns) - gauge->price.counted_ns;
}

/* Returns the cost of those that stay. */
static double make_cut(const struct gauges *gauges, const struct terms *terms, const struct cut cut,
		       struct gauges *scratch)
{
	double cost = 0;

	scratch->count = 0;
	for (size_t i = 0; i < gauges->count; i++) {
		struct gauge *gauge = gauges->items[i];

		gauge->weight = rate_of(gauge, &cut) * saving(gauge, cut.pace, terms->reading_ns);
		if (gauge->weight > 0) {
			cost += gauge->weight;
			scratch->items[scratch->count++] = gauge;
		}
	}
	if (cost > cut.room)
		gauges_sort(scratch);
	for (size_t i = 0; i < scratch->count && cost > cut.room; i++) {
		scratch->items[i]->next_pace = cut.pace;
		cost -= scratch->items[i]->weight;
	}
	return cost;
}

double plan_demand(const struct gauges *gauges, double reading_ns)
{
	double cost = 0;

	for (size_t i = 0; i < gauges->count; i++) {
		const struct gauge *gauge = gauges->items[i];

		cost += gauge->usual * gauge_price(gauge, THROTTLE_NONE, reading_ns);
	}
	return cost;
}

/* Whether all can go to @pace or above, with a margin if some would have to step up. */
static bool fits_at(const struct gauges *gauges, const struct terms *terms, enum pace pace)
{
	const enum throttle throttle = pace == PACE_FULL ? THROTTLE_NONE : THROTTLE_COUNT;
	const double share = pace == PACE_FULL ? SHARE_UNSTEPPED : SHARE_STEADY;
	double cost = 0;

	for (size_t i = 0; i < gauges->count; i++) {
		const struct gauge *gauge = gauges->items[i];

		cost += gauge->usual * gauge_price(gauge, throttle, terms->reading_ns) *
			(gauge->pace > pace ? STICKINESS : 1);
	}
	return cost <= share * terms->allowance;
}

/* Exact counts come before timings, so counting takes its room first. */
static void plan_for_usual(const struct gauges *gauges, const struct terms *terms,
			   struct gauges *scratch)
{
	const double steady = SHARE_STEADY * terms->allowance;
	const double room =
		fits_at(gauges, terms, PACE_COUNTED) ? steady : SHARE_COUNTING * terms->allowance;
	const double counting =
		make_cut(gauges, terms, (struct cut){ PACE_SAMPLED, room, 0 }, scratch);

	make_cut(gauges, terms, (struct cut){ PACE_COUNTED, steady - counting, 0 }, scratch);
}

/*
 * Timing comes back with nothing else lost, so any burst ends it. A count never becomes exact
 * again, so counting ends only for a burst that the target would feel.
 */
static void plan_for_burst(const struct gauges *gauges, const struct terms *terms,
			   struct gauges *scratch)
{
	const double bearable = MAX(BURST_SHARE * terms->busy, terms->allowance);

	make_cut(gauges, terms, (struct cut){ PACE_SAMPLED, bearable, terms->counting_slowdown },
		 scratch);
	make_cut(gauges, terms,
		 (struct cut){ PACE_COUNTED, terms->allowance, terms->timing_slowdown }, scratch);
}

void plan_paces(const struct gauges *gauges, const struct terms *terms, struct gauges *scratch)
{
	for (size_t i = 0; i < gauges->count; i++)
		gauges->items[i]->next_pace = PACE_FULL;
	if (!fits_at(gauges, terms, PACE_FULL))
		plan_for_usual(gauges, terms, scratch);
	for (size_t i = 0; !terms->may_step_up && i < gauges->count; i++)
		gauges->items[i]->next_pace =
			MAX(gauges->items[i]->next_pace, gauges->items[i]->pace);
	if (terms->timing_slowdown > 0)
		plan_for_burst(gauges, terms, scratch);
}
