// SPDX-License-Identifier: GPL-2.0
#include "session/budget/windows.h"

#include <math.h>

#include "base/clock.h"
#include "session/budget/plan.h"

#define SHORTEST_NS (200 * NS_PER_US)
#define LONGEST_NS (50 * NS_PER_MS)
#define SHORTEST_ROUND_NS (25 * NS_PER_MS)
/* Only counters that the target has written to, or a stalled daemon, call for a longer gap. */
#define LONGEST_GAP_NS (600.0 * NS_PER_S)
/* The most that a window is meant to take from the target. */
#define QUOTA_MAX_NS (4 * NS_PER_MS)
/* A window's members are within this factor of its dearest. */
#define SPREAD 32
#define REFERENCES_MAX 32U
/* What timing gets of the windows' share, if there is also counting to do. */
#define TIMING_PART 0.15
/* Gaps vary by this much, so that windows do not keep step with a cycle of the target. */
#define JITTER 0.7
/* About what waking the governor twice costs, which the clock of its own work does not show. */
#define WAKING_NS 20000.0
#define SWITCH_WEIGHT 0.25 /* of one window, in the mean cost of switching */

/* How much one window moves a probe's usual rate: at least so, and more after a long gap. */
#define WINDOW_WEIGHT (1.0 / 16)
#define MEMORY_NS (4.0 * NS_PER_S)

/* Past these loads, the probes' own cost leaves too little to tell the target's real pace by. */
#define LOAD_SWAMPED 0.6
#define LOAD_MAX 0.9

int windows_reserve(struct windows *windows, size_t count)
{
	return ARRAY_RESERVE(&windows->stepped, count)				  ?:
		       ARRAY_RESERVE(&windows->references, count)		  ?:
		       ARRAY_RESERVE(&windows->members, count)			  ?:
		       ARRAY_RESERVE(&windows->lanes[LANE_COUNTING].round, count) ?:
		       ARRAY_RESERVE(&windows->lanes[LANE_TIMING].round, count);
}

void windows_clear(struct windows *windows)
{
	free(windows->stepped.items);
	free(windows->references.items);
	free(windows->members.items);
	for (enum lane_kind kind = 0; kind < LANES; kind++)
		free(windows->lanes[kind].round.items);
}

static void drop_references(struct windows *windows)
{
	while (windows->references.count)
		windows->references.items[--windows->references.count]->is_reference = false;
}

void windows_enlist(struct windows *windows, const struct gauges *gauges)
{
	struct gauges *references = &windows->references;

	drop_references(windows);
	windows->stepped.count = 0;
	for (size_t i = 0; i < gauges->count; i++) {
		struct gauge *gauge = gauges->items[i];

		if (gauge->pace != PACE_FULL)
			windows->stepped.items[windows->stepped.count++] = gauge;
		gauge->weight = gauge->usual;
		if (gauge->pace != PACE_SAMPLED && gauge->usual > 0)
			references->items[references->count++] = gauge;
	}
	gauges_sort(references);
	references->count = MIN(references->count, REFERENCES_MAX);
	for (size_t i = 0; i < references->count; i++)
		references->items[i]->is_reference = true;
}

/* Returns the total of their calls. */
static uint64_t read_references(struct windows *windows)
{
	meter_read(windows->meter, windows->references.items, windows->references.count);
	return windows->meter->reference_calls;
}

void windows_reset(struct windows *windows)
{
	drop_references(windows);
	windows->stepped.count = 0;

	for (enum lane_kind kind = 0; kind < LANES; kind++)
		windows->lanes[kind].round.count = windows->lanes[kind].next = 0;
}

static bool is_timing(const struct windows *windows, const struct lane *lane)
{
	return lane == &windows->lanes[LANE_TIMING];
}

static enum throttle throttle_of(const struct windows *windows, const struct lane *lane)
{
	return is_timing(windows, lane) ? THROTTLE_NONE : THROTTLE_COUNT;
}

static bool takes(const struct windows *windows, const struct lane *lane, const struct gauge *gauge)
{
	if (is_timing(windows, lane))
		return gauge->pace != PACE_FULL && gauge_is_timed(gauge);
	return gauge->pace == PACE_SAMPLED;
}

static double cost_of(const struct windows *windows, const struct lane *lane,
		      const struct gauge *gauge)
{
	return gauge->usual *
	       gauge_price(gauge, throttle_of(windows, lane), windows->meter->reading_ns);
}

static double share_of(const struct windows *windows, const struct lane *lane)
{
	const bool timing = is_timing(windows, lane);
	const double whole = SHARE_WINDOWS * windows->meter->allowance;

	if (!windows->lanes[timing ? LANE_COUNTING : LANE_TIMING].round.count)
		return whole;
	return whole * (timing ? TIMING_PART : 1 - TIMING_PART);
}

static void start_round(struct windows *windows, struct lane *lane, uint64_t now)
{
	lane->round.count = lane->next = 0;
	lane->round_start_ns = now;
	for (size_t i = 0; i < windows->stepped.count; i++) {
		struct gauge *gauge = windows->stepped.items[i];

		gauge->weight = cost_of(windows, lane, gauge);
		if (takes(windows, lane, gauge))
			lane->round.items[lane->round.count++] = gauge;
	}
	gauges_sort(&lane->round);
}

/* Take the next members from the round. Returns how long their window should be. */
static uint64_t choose_members(struct windows *windows, struct lane *lane)
{
	/* Calls and switching get equal parts, unless the share is ample. */
	const double quota = fmax(lane->switch_ns, share_of(windows, lane) * SHORTEST_ROUND_NS / 2 /
							   (double)lane->round.count);
	const double cheap = quota / LONGEST_NS;
	double first = 0, cost = 0;

	windows->members.count = 0;
	for (; lane->next < lane->round.count; lane->next++) {
		struct gauge *gauge = lane->round.items[lane->next];
		const double own = fmax(cost_of(windows, lane, gauge), cheap);

		if (!takes(windows, lane, gauge))
			continue;
		if (!windows->members.count)
			first = own;
		if (own * SPREAD < first)
			break;
		windows->members.items[windows->members.count++] = gauge;
		cost += own;
	}
	windows->quota_ns = fmin(quota * (double)windows->members.count, QUOTA_MAX_NS);
	cost = fmin(fmax(cost, cheap), windows->meter->busy);
	return (uint64_t)fmin(fmax(windows->quota_ns / cost, SHORTEST_NS), LONGEST_NS);
}

static void open_window(struct windows *windows, struct lane *lane, uint64_t now)
{
	const uint64_t work = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct gauges *members = &windows->members;
	struct meter *meter = windows->meter;
	uint64_t length;

	if (lane->next == lane->round.count)
		start_round(windows, lane, now);
	length = lane->round.count ? choose_members(windows, lane) : 0;
	if (!lane->round.count || !members->count) {
		lane->due_ns = now + SHORTEST_ROUND_NS;
		return;
	}
	meter_read(meter, members->items, members->count);
	windows->spent_before_ns = meter->windows_ns;
	for (size_t i = 0; i < members->count; i++)
		members->items[i]->in_window = true;
	meter_throttle(meter, members->items, members->count, throttle_of(windows, lane));
	meter_read(meter, members->items, members->count);
	if (!is_timing(windows, lane))
		windows->reference_at_opening = read_references(windows);
	windows->opened_ns = now_ns();
	for (size_t i = 0; i < members->count; i++)
		members->items[i]->calls_at_opening = members->items[i]->calls;
	windows->open = lane;
	windows->opening_ns = now;
	windows->closing_ns = windows->opened_ns + length;
	windows->work_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - work;
}

static double calls_in_window(const struct gauge *gauge)
{
	return (double)MAX((int64_t)(gauge->calls - gauge->calls_at_opening), 0);
}

/*
 * Each member's rate in the window stands for its time off before it. The probes slowed the target
 * meanwhile, so their cost is taken off the window's length.
 */
static void estimate(struct windows *windows, uint64_t span_ns)
{
	struct meter *meter = windows->meter;
	const double reference = (double)(read_references(windows) - windows->reference_at_opening);
	double cost = 0, load, useful_ns;

	for (size_t i = 0; i < windows->members.count; i++)
		cost += calls_in_window(windows->members.items[i]) *
			windows->members.items[i]->price.counted_ns;
	load = fmin(meter_load(meter, cost, span_ns), LOAD_MAX);
	meter->swamped |= load > LOAD_SWAMPED;
	useful_ns = (double)span_ns * (1 - load);
	for (size_t i = 0; i < windows->members.count; i++) {
		struct gauge *gauge = windows->members.items[i];
		const double rate = calls_in_window(gauge) / useful_ns;
		const double weight =
			fmax(WINDOW_WEIGHT, -expm1(-(double)gauge->off_ns / MEMORY_NS));

		if (gauge->probe->throttle == THROTTLE_OFF)
			continue;
		gauge->usual += weight * (rate - gauge->usual);
		meter_observe(meter, gauge, rate, reference / useful_ns,
			      windows->reference_at_opening);
	}
}

static void schedule(struct windows *windows, struct lane *lane)
{
	const double work = (double)windows->work_ns + WAKING_NS;
	const double cost = work + windows->meter->windows_ns - windows->spent_before_ns;
	const double luck = 1 + JITTER * (2.0 * rand_r(&windows->seed) / RAND_MAX - 1);

	lane->switch_ns +=
		(work / (double)windows->members.count - lane->switch_ns) * SWITCH_WEIGHT;
	lane->due_ns = windows->opening_ns +
		       (uint64_t)fmin(luck * cost / share_of(windows, lane), LONGEST_GAP_NS);
	if (lane->next == lane->round.count)
		lane->due_ns = MAX(lane->due_ns,
				   lane->round_start_ns + (uint64_t)(luck * SHORTEST_ROUND_NS));
}

void windows_close(struct windows *windows)
{
	struct lane *lane = TAKE_PTR(windows->open);
	struct gauges *members = &windows->members;
	uint64_t work;

	if (!lane)
		return;
	work = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	meter_read(windows->meter, members->items, members->count);
	if (!is_timing(windows, lane))
		estimate(windows, MAX(now_ns() - windows->opened_ns, 1));
	for (size_t i = 0; i < members->count; i++)
		members->items[i]->in_window = false;
	meter_throttle(windows->meter, members->items, members->count, THROTTLE_NONE);

	/* The calls that came while it closed are the window's too. */
	for (size_t i = 0; i < members->count; i++)
		members->items[i]->in_window = true;
	meter_read(windows->meter, members->items, members->count);
	for (size_t i = 0; i < members->count; i++)
		members->items[i]->in_window = false;
	windows->work_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - work;
	schedule(windows, lane);
}

/* A member may have become far hotter than it used to be. */
static bool is_overspent(const struct windows *windows)
{
	return windows->meter->windows_ns - windows->spent_before_ns >
	       2 * windows->quota_ns + NS_PER_MS;
}

uint64_t windows_tend(struct windows *windows)
{
	struct lane *counting = &windows->lanes[LANE_COUNTING],
		    *timing = &windows->lanes[LANE_TIMING];
	struct lane *first;

	if (windows->open && (now_ns() >= windows->closing_ns || is_overspent(windows)))
		windows_close(windows);
	if (!windows->open && !windows->stepped.count)
		return UINT64_MAX;
	first = counting->due_ns <= timing->due_ns ? counting : timing;
	if (!windows->open && first->due_ns <= now_ns())
		open_window(windows, first, now_ns());
	return windows->open ? windows->closing_ns : MIN(counting->due_ns, timing->due_ns);
}
