// SPDX-License-Identifier: GPL-2.0
#include "profile/snapshot.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "profile/histogram.h"

static bool copy_string(char **to, const char *from)
{
	*to = from ? strdup(from) : NULL;
	return *to || !from;
}

int label_copy(struct label *to, const struct label *from)
{
	if (from->sharers) {
		++*from->sharers;
		*to = *from;
		return 0;
	}
	*to = (struct label){ .sharers = malloc(sizeof(*to->sharers)),
			      .address = from->address,
			      .line = from->line,
			      .inlined = from->inlined };
	if (!to->sharers)
		return -ENOMEM;
	atomic_init(to->sharers, 1);
	if (copy_string(&to->name, from->name) && copy_string(&to->symbol, from->symbol) &&
	    copy_string(&to->object, from->object) && copy_string(&to->build_id, from->build_id) &&
	    copy_string(&to->file, from->file) &&
	    strings_add_all(&to->inlined_into, &from->inlined_into) == 0 &&
	    strings_add_all(&to->aliases, &from->aliases) == 0)
		return 0;
	label_clear(to);
	return -ENOMEM;
}

static void free_strings(struct label *label)
{
	free(label->name);
	free(label->symbol);
	strings_clear(&label->aliases);
	strings_clear(&label->inlined_into);
	free(label->object);
	free(label->build_id);
	free(label->file);
	free(label->sharers);
}

void label_clear(struct label *label)
{
	if (!label->sharers || --*label->sharers == 0)
		free_strings(label);
	*label = (struct label){};
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	for (size_t i = 0; i < snapshot->skipped.count; i++) {
		free(snapshot->skipped.items[i].name);
		free(snapshot->skipped.items[i].object);
		free(snapshot->skipped.items[i].reason);
	}
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		label_clear(&snapshot->functions.items[i].label);
		free(snapshot->functions.items[i].untimed);
		free(snapshot->functions.items[i].buckets.items);
		free(snapshot->functions.items[i].values.items);
	}
	for (size_t i = 0; i < snapshot->owners.count; i++)
		free(snapshot->owners.items[i].command);
	free(snapshot->owners.items);
	free(snapshot->shares.items);
	free(snapshot->portions.items);
	strings_clear(&snapshot->units);
	free(snapshot->name);
	strings_clear(&snapshot->targets);
	free(snapshot->engine);
	free(snapshot->engine_reason);
	free(snapshot->way_in);
	strings_clear(&snapshot->notes);
	free(snapshot->skipped.items);
	free(snapshot->functions.items);
	free(snapshot->nodes.items);
	free(snapshot->timelines.thresholds.items);
	free(snapshot->timelines.calls.items);
	free(snapshot->timelines.spans.items);
	free(snapshot->inverted_totals);
	free(snapshot);
}

static uint64_t bucket_middle(const struct snapshot_function *function, uint32_t index)
{
	const uint64_t low = histogram_low(index);
	const uint64_t middle = low + (histogram_high(index) - low + 1) / 2;

	return MIN(MAX(middle, function->min_ns), function->max_ns);
}

uint64_t snapshot_percentile(const struct snapshot_function *function, double fraction)
{
	/* 0.07 * 100 is a hair over 7 in binary, which must not round up to the next rank. */
	const double hair = 1 - 1e-14;
	const double calls = (double)function->timed_calls;
	const double rank = ceil(fraction * calls * hair);
	double seen = 0;

	if (!function->timed_calls)
		return 0;
	if (rank >= calls)
		return function->max_ns;
	if (rank <= 1)
		return function->min_ns;
	for (size_t i = 0; i < function->buckets.count; i++) {
		seen += (double)function->buckets.items[i].calls;
		if (seen >= rank)
			return bucket_middle(function, function->buckets.items[i].index);
	}
	return function->max_ns;
}

uint64_t snapshot_project(const struct snapshot_function *function, uint64_t ns)
{
	const double seen = (double)function->timed_calls + (double)function->unwound_calls;

	if (function->pace == PACE_FULL || seen == 0 || (double)function->calls <= seen)
		return ns;
	return (uint64_t)fmin((double)ns * (double)function->calls / seen, (double)(INT64_MAX / 2));
}

struct figures snapshot_figures(const struct snapshot_function *function)
{
	return (struct figures){
		.calls = function->calls,
		.timed_calls = function->timed_calls,
		.unwound_calls = function->unwound_calls,
		.cut_calls = function->cut_calls,
		.estimated_calls = function->estimated_calls,
		.total_ns = function->total_ns,
		.self_ns = function->self_ns,
		.p50_ns = snapshot_percentile(function, 0.50),
		.p99_ns = snapshot_percentile(function, 0.99),
		.max_ns = function->max_ns,
	};
}

void snapshot_add(struct snapshot_function *sum, const struct snapshot_function *part)
{
	sum->calls += part->calls;
	sum->timed_calls += part->timed_calls;
	sum->unwound_calls += part->unwound_calls;
	sum->cut_calls += part->cut_calls;
	sum->estimated_calls += part->estimated_calls;
	sum->total_ns += part->total_ns;
	sum->self_ns += part->self_ns;
	if (part->timed_calls)
		sum->min_ns = MIN(sum->min_ns, part->min_ns);
	sum->max_ns = MAX(sum->max_ns, part->max_ns);
}
