// SPDX-License-Identifier: GPL-2.0
/* The difference of two snapshots. Their sum is in sum.c. */
#include "profile/arithmetic.h"

#include <errno.h>

#include "base/text.h"
#include "profile/histogram.h"
#include "profile/match.h"
#include "profile/values.h"

/* Every array has an item for each function, node, owner or share of @now, unless it says. */
struct difference {
	const struct snapshot *now, *before;
	struct snapshot *result;
	struct matcher matcher; /* of @now */
	uint32_t *later;	/* for each function of @before, its place in @now */
	uint32_t *earlier;	/* a function's place in @before, plus 1; or 0 */
	uint32_t *rows;		/* its place in @result, or MATCH_NONE */
};

static void difference_clear(struct difference *difference)
{
	snapshot_free(difference->result);
	matcher_clear(&difference->matcher);
	free(difference->later);
	free(difference->earlier);
	free(difference->rows);
}

#define difference_clearp difference_clear

/* An estimate can fall. */
static uint64_t less(uint64_t now, uint64_t before)
{
	return now - MIN(now, before);
}

static uint32_t *new_places(size_t count)
{
	uint32_t *places = calloc(count + 1, sizeof(*places));

	for (size_t i = 0; places && i < count; i++)
		places[i] = MATCH_NONE;
	return places;
}

static int subtract_buckets(struct snapshot_function *row, const struct snapshot_function *now,
			    const struct snapshot_function *before)
{
	size_t at = 0;

	for (size_t i = 0; i < now->buckets.count; i++) {
		struct bucket bucket = now->buckets.items[i];

		while (at < before->buckets.count && before->buckets.items[at].index < bucket.index)
			at++;
		if (at < before->buckets.count && before->buckets.items[at].index == bucket.index)
			bucket.calls = less(bucket.calls, before->buckets.items[at].calls);
		if (bucket.calls && ARRAY_PUSH(&row->buckets, bucket) < 0)
			return -ENOMEM;
	}
	return 0;
}

static uint64_t middle(const struct bucket *bucket, const struct snapshot_function *within)
{
	const uint64_t low = histogram_low(bucket->index);
	const uint64_t ns = low + (histogram_high(bucket->index) - low + 1) / 2;

	return MIN(MAX(ns, within->min_ns), within->max_ns);
}

static void find_extremes(struct snapshot_function *row, const struct snapshot_function *now,
			  const struct snapshot_function *before)
{
	const bool new_min = !before->timed_calls || now->min_ns < before->min_ns;
	const bool new_max = !before->timed_calls || now->max_ns > before->max_ns;
	const size_t count = row->buckets.count;

	if (!row->timed_calls)
		return;
	row->min_ns = new_min || !count ? now->min_ns : middle(&row->buckets.items[0], now);
	row->max_ns = new_max || !count ? now->max_ns : middle(&row->buckets.items[count - 1], now);
	if (row->timed_calls == 1)
		row->min_ns = row->max_ns = new_min ? row->min_ns : row->max_ns;
}

static uint64_t values_seen(const struct snapshot_function *function, uint32_t capture)
{
	uint64_t seen = 0;

	for (size_t i = 0; i < function->values.count; i++)
		if (function->values.items[i].capture == capture)
			seen += function->values.items[i].calls + function->values.items[i].doubt;
	return seen;
}

/* A value that has lost its place and won one again has another doubt, and counts from 0. */
static struct value_count value_since(struct value_count value,
				      const struct snapshot_function *before)
{
	for (size_t i = 0; i < before->values.count; i++) {
		const struct value_count *old = &before->values.items[i];

		if (old->capture == value.capture && old->value == value.value &&
		    old->doubt == value.doubt)
			return (struct value_count){ value.capture, value.value,
						     less(value.calls, old->calls), 0 };
	}
	return value;
}

/* The values that are new to the table share the calls whose values it has dropped meanwhile. */
static void share_doubt(struct snapshot_function *row, uint32_t capture, uint64_t seen)
{
	uint64_t doubters = 0;

	for (size_t i = 0; i < row->values.count; i++) {
		if (row->values.items[i].capture != capture)
			continue;
		seen = less(seen, row->values.items[i].calls);
		doubters += row->values.items[i].doubt != 0;
	}
	for (size_t i = 0; doubters && i < row->values.count; i++) {
		struct value_count *value = &row->values.items[i];

		if (value->capture != capture || !value->doubt)
			continue;
		value->doubt = seen / doubters--;
		seen -= value->doubt;
	}
}

static int subtract_values(struct snapshot_function *row, const struct snapshot_function *now,
			   const struct snapshot_function *before)
{
	for (size_t i = 0; i < now->values.count; i++) {
		const struct value_count value = value_since(now->values.items[i], before);

		if ((value.calls || value.doubt) && ARRAY_PUSH(&row->values, value) < 0)
			return -ENOMEM;
	}
	for (uint32_t capture = 0; capture <= CAPTURE_RESULT; capture++)
		if (values_seen(before, capture))
			share_doubt(row, capture,
				    less(values_seen(now, capture), values_seen(before, capture)));
	values_sort(row);
	return 0;
}

static const struct snapshot_function *earlier_row(const struct difference *difference, size_t i)
{
	static const struct snapshot_function nothing;
	const uint32_t known = difference->earlier[i];

	return known ? &difference->before->functions.items[known - 1] : &nothing;
}

static struct snapshot_function subtract_figures(const struct snapshot_function *now,
						 const struct snapshot_function *before)
{
	return (struct snapshot_function){
		.calls = less(now->calls, before->calls),
		.exact = now->exact,
		.pace = now->pace,
		.pace_now = now->pace_now,
		.timed_calls = less(now->timed_calls, before->timed_calls),
		.unwound_calls = less(now->unwound_calls, before->unwound_calls),
		.cut_calls = less(now->cut_calls, before->cut_calls),
		.estimated_calls = less(now->estimated_calls, before->estimated_calls),
		.total_ns = less(now->total_ns, before->total_ns),
		.self_ns = less(now->self_ns, before->self_ns),
	};
}

/* Give function @i of the later snapshot a row in the result, unless it has one. */
static int keep_row(struct difference *difference, uint32_t i)
{
	const struct snapshot_function *now = &difference->now->functions.items[i];
	const struct snapshot_function *before = earlier_row(difference, i);
	struct snapshot *result = difference->result;
	struct snapshot_function *row;

	if (difference->rows[i] != MATCH_NONE)
		return 0;
	difference->rows[i] = (uint32_t)result->functions.count;
	if (ARRAY_PUSH(&result->functions, subtract_figures(now, before)) < 0)
		return -ENOMEM;
	row = &result->functions.items[difference->rows[i]];
	if (label_copy(&row->label, &now->label) < 0 ||
	    text_copy(&row->untimed, now->untimed) < 0 || subtract_buckets(row, now, before) < 0)
		return -ENOMEM;
	find_extremes(row, now, before);
	return subtract_values(row, now, before);
}

static bool has_changed(const struct snapshot_function *now, const struct snapshot_function *before)
{
	const struct snapshot_function row = subtract_figures(now, before);

	for (uint32_t capture = 0; capture <= CAPTURE_RESULT; capture++)
		if (values_seen(now, capture) > values_seen(before, capture))
			return true;
	return row.calls || row.timed_calls || row.unwound_calls || row.total_ns || row.self_ns;
}

static int subtract_functions(struct difference *difference)
{
	const struct snapshot *now = difference->now, *before = difference->before;

	for (uint32_t i = 0; i < before->functions.count; i++) {
		uint32_t *later = &difference->later[i];

		if (matcher_find(&difference->matcher, MATCH_FUNCTION,
				 &before->functions.items[i].label, later) < 0)
			return -ENOMEM;
		if (*later != MATCH_NONE)
			difference->earlier[*later] = i + 1;
	}
	for (uint32_t i = 0; i < now->functions.count; i++)
		if (has_changed(&now->functions.items[i], earlier_row(difference, i)) &&
		    keep_row(difference, i) < 0)
			return -ENOMEM;
	return 0;
}

/* What is left of a node. */
struct remainder {
	uint64_t calls, self_ns;
	uint32_t place; /* in the result */
	bool needed;
};

/* Once roots are chosen, what was above them is gone, and they are at the top without a site. */
static int deduct_nodes(struct difference *difference, struct remainder *left)
{
	const struct snapshot *before = difference->before;
	CLEANUP(free) uint32_t *places = new_places(before->nodes.count);

	if (!places)
		return -ENOMEM;
	for (size_t i = 0; i < before->nodes.count; i++) {
		struct snapshot_node node = before->nodes.items[i];

		if (node.function != NODE_OTHER) {
			node.function = difference->later[node.function];
			if (node.function == MATCH_NONE)
				continue;
		}
		if (node.parent != NODE_NO_PARENT)
			node.parent = places[node.parent];
		if (matcher_find(&difference->matcher, MATCH_NODE, &node, &places[i]) < 0)
			return -ENOMEM;
		node.site = 0;
		if (places[i] == MATCH_NONE && node.parent == NODE_NO_PARENT &&
		    matcher_find(&difference->matcher, MATCH_NODE, &node, &places[i]) < 0)
			return -ENOMEM;
		if (places[i] == MATCH_NONE)
			continue;
		left[places[i]].calls = less(left[places[i]].calls, node.calls);
		left[places[i]].self_ns = less(left[places[i]].self_ns, node.self_ns);
	}
	return 0;
}

static int keep_node(struct difference *difference, struct remainder *left, size_t i)
{
	struct snapshot_node node = difference->now->nodes.items[i];

	node.calls = left[i].calls;
	node.self_ns = left[i].self_ns;
	if (node.parent != NODE_NO_PARENT)
		node.parent = left[node.parent].place;
	if (node.function != NODE_OTHER) {
		if (keep_row(difference, node.function) < 0)
			return -ENOMEM;
		node.function = difference->rows[node.function];
	}
	left[i].place = (uint32_t)difference->result->nodes.count;
	return ARRAY_PUSH(&difference->result->nodes, node);
}

static int subtract_nodes(struct difference *difference)
{
	const struct snapshot_node *nodes = difference->now->nodes.items;
	const size_t count = difference->now->nodes.count;
	CLEANUP(free) struct remainder *left = calloc(count + 1, sizeof(*left));

	if (!left)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		left[i] =
			(struct remainder){ .calls = nodes[i].calls, .self_ns = nodes[i].self_ns };
	if (deduct_nodes(difference, left) < 0)
		return -ENOMEM;
	for (size_t i = count; i--;) {
		left[i].needed |= left[i].calls || left[i].self_ns;
		if (left[i].needed && nodes[i].parent != NODE_NO_PARENT)
			left[nodes[i].parent].needed = true;
	}
	for (size_t i = 0; i < count; i++)
		if (left[i].needed && keep_node(difference, left, i) < 0)
			return -ENOMEM;
	return 0;
}

static int keep_slow_call(struct difference *difference, const struct slow_call *call)
{
	const struct timelines *now = &difference->now->timelines;

	for (uint32_t i = 0; i < call->n_spans; i++)
		if (keep_row(difference, now->spans.items[call->first_span + i].function) < 0)
			return -ENOMEM;
	return timelines_append(&difference->result->timelines, now, call, difference->rows);
}

static uint64_t call_key(const struct slow_call *call)
{
	const uint64_t parts[] = { call->time_ns, call->duration_ns, call->thread };

	return hash_bytes(parts, sizeof(parts));
}

static int subtract_slow_calls(struct difference *difference)
{
	const struct timelines *now = &difference->now->timelines;
	const struct timelines *before = &difference->before->timelines;
	CLEANUP(map_clear) struct map known = {};

	for (size_t i = 0; i < before->calls.count; i++)
		if (map_put(&known, call_key(&before->calls.items[i]), difference) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < now->calls.count; i++)
		if (!map_get(&known, call_key(&now->calls.items[i])) &&
		    keep_slow_call(difference, &now->calls.items[i]) < 0)
			return -ENOMEM;
	return 0;
}

static int subtract_thresholds(struct difference *difference)
{
	const struct timelines *now = &difference->now->timelines;
	const struct timelines *before = &difference->before->timelines;
	CLEANUP(map_clear) struct map known = {};

	for (size_t i = 0; i < before->thresholds.count; i++)
		if (map_put(&known, difference->later[before->thresholds.items[i].function],
			    &before->thresholds.items[i]) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < now->thresholds.count; i++) {
		struct threshold threshold = now->thresholds.items[i];
		const struct threshold *old = map_get(&known, threshold.function);

		threshold.slow_calls = less(threshold.slow_calls, old ? old->slow_calls : 0);
		threshold.function = difference->rows[threshold.function];
		if (threshold.function != MATCH_NONE &&
		    ARRAY_PUSH(&difference->result->timelines.thresholds, threshold) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void deduct_share(struct figures *now, const struct figures *before)
{
	now->calls = less(now->calls, before->calls);
	now->timed_calls = less(now->timed_calls, before->timed_calls);
	now->unwound_calls = less(now->unwound_calls, before->unwound_calls);
	now->cut_calls = less(now->cut_calls, before->cut_calls);
	now->estimated_calls = less(now->estimated_calls, before->estimated_calls);
	now->total_ns = less(now->total_ns, before->total_ns);
	now->self_ns = less(now->self_ns, before->self_ns);
	if (before->timed_calls)
		now->p50_ns = now->p99_ns = now->max_ns = 0;
}

/* An owner keeps its number until it is folded, which moves all its figures to the rest. */
static uint32_t later_owner(const struct difference *difference, uint32_t owner)
{
	const struct snapshot *now = difference->now, *before = difference->before;

	if (owner >= now->owners.count ||
	    now->owners.items[owner].serial != before->owners.items[owner].serial)
		return OWNER_OTHER;
	return owner;
}

static int deduct_shares(struct difference *difference, struct share *left)
{
	for (size_t i = 0; i < difference->before->shares.count; i++) {
		struct share share = difference->before->shares.items[i];
		uint32_t place;

		share.function = difference->later[share.function];
		share.owner = later_owner(difference, share.owner);
		if (matcher_find(&difference->matcher, MATCH_SHARE, &share, &place) < 0)
			return -ENOMEM;
		if (place != MATCH_NONE)
			deduct_share(&left[place].figures, &share.figures);
	}
	return 0;
}

static int subtract_shares(struct difference *difference)
{
	const struct snapshot *now = difference->now;
	struct snapshot *result = difference->result;
	CLEANUP(free) struct share *left = calloc(now->shares.count + 1, sizeof(*left));
	CLEANUP(free) uint32_t *owners = new_places(now->owners.count);

	if (!left || !owners)
		return -ENOMEM;
	for (size_t i = 0; i < now->shares.count; i++)
		left[i] = now->shares.items[i];
	if (deduct_shares(difference, left) < 0)
		return -ENOMEM;
	for (struct share *share = left; share < left + now->shares.count; share++) {
		share->function = difference->rows[share->function];
		if (share->function == MATCH_NONE ||
		    !(share->figures.calls || share_has_times(share)))
			continue;
		if (share->owner != OWNER_OTHER && owners[share->owner] == MATCH_NONE) {
			owners[share->owner] = (uint32_t)result->owners.count;
			if (snapshot_add_owner(result, &now->owners.items[share->owner]) < 0)
				return -ENOMEM;
		}
		if (share->owner != OWNER_OTHER)
			share->owner = owners[share->owner];
		if (ARRAY_PUSH(&result->shares, *share) < 0)
			return -ENOMEM;
	}
	shares_tidy(result);
	return 0;
}

static int subtract_totals(struct difference *difference)
{
	const struct snapshot *now = difference->now, *before = difference->before;
	struct snapshot *result = difference->result;

	result->started_ns = now->started_ns + before->duration_ns;
	result->duration_ns = less(now->duration_ns, before->duration_ns);
	result->lost_events = less(now->lost_events, before->lost_events);
	result->cost_ns = less(now->cost_ns, before->cost_ns);
	result->residual_ns = less(now->residual_ns, before->residual_ns);
	result->target_cpu_ns = less(now->target_cpu_ns, before->target_cpu_ns);
	for (size_t i = 0; i < now->skipped.count; i++)
		if (snapshot_add_skipped(result, &now->skipped.items[i]) < 0)
			return -ENOMEM;
	return snapshot_describe(result, now) ?: strings_add_all(&result->notes, &now->notes);
}

int snapshot_since(const struct snapshot *now, const struct snapshot *before,
		   struct snapshot **interval)
{
	static int (*const steps[])(struct difference *) = {
		subtract_totals,     subtract_functions,  subtract_nodes,
		subtract_slow_calls, subtract_thresholds, subtract_shares,
	};
	static const struct snapshot start;
	CLEANUP(difference_clear)
	struct difference difference = {
		.now = now,
		.before = before ?: &start,
		.result = calloc(1, sizeof(struct snapshot)),
		.matcher.snapshot = now,
		.later = new_places(before ? before->functions.count : 0),
		.earlier = calloc(now->functions.count + 1, sizeof(uint32_t)),
		.rows = new_places(now->functions.count),
	};

	if (!difference.result || !difference.later || !difference.earlier || !difference.rows)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i](&difference) < 0)
			return -ENOMEM;
	*interval = TAKE_PTR(difference.result);
	return 0;
}
