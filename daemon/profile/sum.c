// SPDX-License-Identifier: GPL-2.0
/* The sum of snapshots. */
#include <errno.h>

#include "base/text.h"
#include "profile/arithmetic.h"
#include "profile/match.h"
#include "profile/values.h"

#define NOTES_MAX 64

struct summation {
	struct snapshot *sum;
	struct matcher matcher;
	const struct snapshot *part;
	ARRAY(uint32_t) rows; /* the places of the part's functions in the sum */
};

struct summation *summation_new(struct snapshot *sum)
{
	struct summation *summation = calloc(1, sizeof(*summation));

	if (summation)
		*summation = (struct summation){ .sum = sum, .matcher.snapshot = sum };
	return summation;
}

void summation_free(struct summation *summation)
{
	if (!summation)
		return;
	matcher_clear(&summation->matcher);
	free(summation->rows.items);
	free(summation);
}

static int add_buckets(struct snapshot_function *row, const struct snapshot_function *part)
{
	const struct bucket *ours = row->buckets.items, *theirs = part->buckets.items;
	const size_t n_ours = row->buckets.count, n_theirs = part->buckets.count;
	struct bucket *both;
	size_t count = 0;

	if (!n_theirs)
		return 0;
	both = calloc(n_ours + n_theirs, sizeof(*both));
	if (!both)
		return -ENOMEM;
	for (size_t a = 0, b = 0; a < n_ours || b < n_theirs; count++) {
		const uint32_t x = a < n_ours ? ours[a].index : UINT32_MAX;
		const uint32_t y = b < n_theirs ? theirs[b].index : UINT32_MAX;

		both[count].index = MIN(x, y);
		if (a < n_ours && x <= y)
			both[count].calls += ours[a++].calls;
		if (b < n_theirs && y <= x)
			both[count].calls += theirs[b++].calls;
	}
	free(row->buckets.items);
	row->buckets = (typeof(row->buckets)){ both, count, n_ours + n_theirs };
	return 0;
}

/* In a full table it takes the place of the rarest value, whose calls become its doubt. */
static int add_value(struct snapshot_function *row, struct value_count value)
{
	struct value_count *rarest = NULL;
	size_t alike = 0;

	for (size_t i = 0; i < row->values.count; i++) {
		struct value_count *held = &row->values.items[i];

		if (held->capture != value.capture)
			continue;
		if (held->value == value.value) {
			held->calls += value.calls;
			held->doubt += value.doubt;
			return 0;
		}
		alike++;
		if (!rarest || held->calls + held->doubt < rarest->calls + rarest->doubt)
			rarest = held;
	}
	if (alike < VALUES_MAX)
		return ARRAY_PUSH(&row->values, value);
	value.doubt += rarest->calls + rarest->doubt;
	*rarest = value;
	return 0;
}

static int add_row(struct snapshot_function *row, const struct snapshot_function *part)
{
	if (!row->timed_calls)
		row->min_ns = UINT64_MAX;
	snapshot_add(row, part);
	if (!row->timed_calls)
		row->min_ns = 0;
	row->exact &= part->exact;
	row->pace = MAX(row->pace, part->pace);
	row->pace_now = part->pace_now;
	if (!row->untimed && text_copy(&row->untimed, part->untimed) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < part->values.count; i++)
		if (add_value(row, part->values.items[i]) < 0)
			return -ENOMEM;
	values_sort(row);
	return add_buckets(row, part);
}

static int add_functions(struct summation *summation)
{
	const struct snapshot *part = summation->part;
	struct snapshot *sum = summation->sum;

	if (ARRAY_RESERVE(&summation->rows, part->functions.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < part->functions.count; i++) {
		const struct snapshot_function *row = &part->functions.items[i];
		uint32_t *place = &summation->rows.items[i];

		if (matcher_find(&summation->matcher, MATCH_FUNCTION, &row->label, place) < 0)
			return -ENOMEM;
		if (*place == MATCH_NONE) {
			*place = (uint32_t)sum->functions.count;
			if (ARRAY_PUSH(&sum->functions,
				       (struct snapshot_function){ .exact = true }) < 0 ||
			    label_copy(&sum->functions.items[*place].label, &row->label) < 0)
				return -ENOMEM;
		}
		if (add_row(&sum->functions.items[*place], row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_nodes(struct summation *summation)
{
	const struct snapshot *part = summation->part;
	struct snapshot *sum = summation->sum;
	CLEANUP(free) uint32_t *places = calloc(part->nodes.count + 1, sizeof(*places));

	if (!places)
		return -ENOMEM;
	for (size_t i = 0; i < part->nodes.count; i++) {
		struct snapshot_node node = part->nodes.items[i], *held;

		if (node.parent != NODE_NO_PARENT)
			node.parent = places[node.parent];
		if (node.function != NODE_OTHER)
			node.function = summation->rows.items[node.function];
		if (matcher_find(&summation->matcher, MATCH_NODE, &node, &places[i]) < 0)
			return -ENOMEM;
		if (places[i] == MATCH_NONE) {
			places[i] = (uint32_t)sum->nodes.count;
			if (ARRAY_PUSH(&sum->nodes, node) < 0)
				return -ENOMEM;
			continue;
		}
		held = &sum->nodes.items[places[i]];
		held->calls += node.calls;
		held->self_ns += node.self_ns;
		held->estimated |= node.estimated;
		held->recursive |= node.recursive;
	}
	return 0;
}

static void add_share(struct share *share, const struct share *part)
{
	struct figures *sum = &share->figures;
	const struct figures *more = &part->figures;

	if (more->timed_calls) {
		const bool first = !sum->timed_calls;

		sum->p50_ns = first ? more->p50_ns : 0;
		sum->p99_ns = first ? more->p99_ns : 0;
		sum->max_ns =
			first || (sum->max_ns && more->max_ns) ? MAX(sum->max_ns, more->max_ns) : 0;
	}
	share->exact &= part->exact;
	sum->calls += more->calls;
	sum->timed_calls += more->timed_calls;
	sum->unwound_calls += more->unwound_calls;
	sum->cut_calls += more->cut_calls;
	sum->estimated_calls += more->estimated_calls;
	sum->total_ns += more->total_ns;
	sum->self_ns += more->self_ns;
}

static int place_owner(struct summation *summation, uint32_t *number)
{
	const struct owner *owner = &summation->part->owners.items[*number];

	if (matcher_find(&summation->matcher, MATCH_OWNER, owner, number) < 0)
		return -ENOMEM;
	if (*number != MATCH_NONE)
		return 0;
	*number = (uint32_t)summation->sum->owners.count;
	return snapshot_add_owner(summation->sum, owner);
}

static int add_shares(struct summation *summation)
{
	for (size_t i = 0; i < summation->part->shares.count; i++) {
		struct share share = summation->part->shares.items[i];
		uint32_t place;

		share.function = summation->rows.items[share.function];
		if ((share.owner != OWNER_OTHER && place_owner(summation, &share.owner) < 0) ||
		    matcher_find(&summation->matcher, MATCH_SHARE, &share, &place) < 0)
			return -ENOMEM;
		if (place != MATCH_NONE)
			add_share(&summation->sum->shares.items[place], &share);
		else if (ARRAY_PUSH(&summation->sum->shares, share) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_thresholds(struct summation *summation)
{
	const struct timelines *part = &summation->part->timelines;
	struct timelines *sum = &summation->sum->timelines;
	CLEANUP(map_clear) struct map known = {};

	if (ARRAY_RESERVE(&sum->thresholds, sum->thresholds.count + part->thresholds.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < sum->thresholds.count; i++)
		if (map_put(&known, sum->thresholds.items[i].function, &sum->thresholds.items[i]))
			return -ENOMEM;
	for (size_t i = 0; i < part->thresholds.count; i++) {
		struct threshold threshold = part->thresholds.items[i], *held;

		threshold.function = summation->rows.items[threshold.function];
		held = map_get(&known, threshold.function);
		if (held)
			threshold.slow_calls += held->slow_calls;
		else
			held = &sum->thresholds.items[sum->thresholds.count++];
		*held = threshold;
	}
	return 0;
}

static int slowest_first(const void *left, const void *right)
{
	const struct slow_call *a = left, *b = right;

	return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

/* Keep as many slow calls as a live profile would. Past the cap on spans, a call stands alone. */
static int keep_slowest(struct snapshot *sum)
{
	struct timelines *kept = &sum->timelines;
	const struct timelines all = *kept;
	CLEANUP(free) uint32_t *counts = calloc(sum->functions.count + 1, sizeof(*counts));
	int r = 0;

	if (!counts)
		return -ENOMEM;
	qsort(all.calls.items, all.calls.count, sizeof(*all.calls.items), slowest_first);
	*kept = (struct timelines){ .thresholds = all.thresholds };
	for (size_t i = 0; r == 0 && i < all.calls.count; i++) {
		struct slow_call call = all.calls.items[i];

		if (kept->spans.count + call.n_spans > RECORDER_SPANS_MAX)
			call.n_spans = 1;
		if (counts[all.spans.items[call.first_span].function]++ < SLOW_CALLS_MAX)
			r = timelines_append(kept, &all, &call, NULL);
	}
	free(all.calls.items);
	free(all.spans.items);
	return r;
}

static int add_slow_calls(struct summation *summation)
{
	const struct timelines *part = &summation->part->timelines;

	for (size_t i = 0; i < part->calls.count; i++)
		if (timelines_append(&summation->sum->timelines, part, &part->calls.items[i],
				     summation->rows.items) < 0)
			return -ENOMEM;
	return part->calls.count ? keep_slowest(summation->sum) : 0;
}

static int add_remarks(struct summation *summation)
{
	const struct snapshot *part = summation->part;
	struct snapshot *sum = summation->sum;

	for (size_t i = 0; i < part->notes.count && sum->notes.count < NOTES_MAX; i++)
		if (!strings_contain(&sum->notes, part->notes.items[i]) &&
		    strings_add(&sum->notes, part->notes.items[i]) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < part->skipped.count; i++) {
		const struct skipped *skipped = &part->skipped.items[i];
		uint32_t place;

		if (matcher_find(&summation->matcher, MATCH_SKIPPED, skipped, &place) < 0 ||
		    (place == MATCH_NONE && snapshot_add_skipped(sum, skipped) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int add_totals(struct summation *summation)
{
	const struct snapshot *part = summation->part;
	struct snapshot *sum = summation->sum;
	const struct snapshot old = *sum;
	const bool first = !sum->name;

	if (snapshot_describe(sum, part) < 0)
		return -ENOMEM;
	sum->count_only &= first || old.count_only;
	sum->unsplit |= old.unsplit;
	sum->started_ns = first ? part->started_ns : MIN(old.started_ns, part->started_ns);
	sum->processes = MAX(old.processes, part->processes);
	sum->sites = MAX(old.sites, part->sites);
	sum->pause_ns = MAX(old.pause_ns, part->pause_ns);
	sum->duration_ns += part->duration_ns;
	sum->lost_events += part->lost_events;
	sum->cost_ns += part->cost_ns;
	sum->residual_ns += part->residual_ns;
	sum->target_cpu_ns += part->target_cpu_ns;
	return 0;
}

int summation_add(struct summation *summation, const struct snapshot *part)
{
	static int (*const steps[])(struct summation *) = {
		add_totals, add_remarks,    add_functions,  add_nodes,
		add_shares, add_thresholds, add_slow_calls,
	};

	summation->part = part;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i](summation) < 0)
			return -ENOMEM;
	return 0;
}

void summation_finish(struct summation *summation)
{
	struct snapshot *sum = summation->sum;

	matcher_clear(&summation->matcher);
	shares_tidy(sum);
}

int snapshot_merge(struct snapshot *sum, const struct snapshot *part)
{
	CLEANUP(summation_free) struct summation *summation = summation_new(sum);

	if (!summation || summation_add(summation, part) < 0)
		return -ENOMEM;
	summation_finish(summation);
	return 0;
}
