// SPDX-License-Identifier: GPL-2.0
#include "export/histograms.h"

#include "export/json.h"
#include "export/spelling.h"
#include "profile/histogram.h"

#define BARS_MAX 20U
#define BAR_BITS_MIN 2U

static void add_range(struct writer *writer, json_object *list, uint32_t first, uint32_t end,
		      uint64_t calls)
{
	struct writer inner = {};

	add_number(&inner, "low_ns", histogram_low(first));
	add_number(&inner, "high_ns", histogram_high(MIN(end, HISTOGRAM_BUCKETS) - 1));
	add_number(&inner, "calls", calls);
	append_item(writer, list, &inner);
}

/* Each bar sums the same power of two of buckets. Empty ones in between are kept. */
static void add_bars(struct writer *writer, json_object *list, const struct bucket *bucket,
		     size_t count)
{
	const struct bucket *end = bucket + count;
	uint32_t bits = BAR_BITS_MIN;

	while ((end[-1].index >> bits) - (bucket->index >> bits) >= BARS_MAX)
		bits++;
	for (uint32_t bar = bucket->index >> bits; bucket < end; bar++) {
		uint64_t calls = 0;

		for (; bucket < end && bucket->index >> bits == bar; bucket++)
			calls += bucket->calls;
		add_range(writer, list, bar << bits, (bar + 1) << bits, calls);
	}
}

void json_add_histogram(struct writer *writer, const struct snapshot_function *function)
{
	json_object *buckets = json_object_new_array(), *bars = json_object_new_array();
	const struct bucket *items = function->buckets.items;

	for (size_t i = 0; i < function->buckets.count; i++)
		add_range(writer, buckets, items[i].index, items[i].index + 1, items[i].calls);
	if (function->buckets.count)
		add_bars(writer, bars, items, function->buckets.count);
	add_number(writer, "p90_ns", snapshot_percentile(function, 0.90));
	add_number(writer, "p999_ns", snapshot_percentile(function, 0.999));
	add_value(writer, "bars", bars);
	add_value(writer, "buckets", buckets);
}

/* Leaves only those @picked that were called. It is an error if no call was timed. */
static int keep_called(const struct snapshot *snapshot, const char *pattern, bool *picked,
		       struct error *error)
{
	const struct snapshot_function *called = NULL;
	bool timed = false;

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];

		if (picked[i] && function->calls)
			called = function;
		picked[i] = picked[i] && (function->calls || function->timed_calls);
		timed = timed || (picked[i] && function->timed_calls);
	}
	if (timed)
		return 0;
	if (snapshot->count_only)
		return error_set(error, -ENOENT, "trace again without --count",
				 "the calls of '%s' were counted, not timed", pattern);
	if (!called)
		return error_set(error, -ENOENT, "give the target some work, or trace for longer",
				 "no function that matches '%s' has been called", pattern);
	return error_set(error, -ENOENT, "the report without --histogram has the counts",
			 "no call of '%s' was timed: %s", pattern,
			 called->untimed ?: "none was seen to return");
}

int histograms_write(const struct snapshot *snapshot, const struct export_options *options, int *fd,
		     struct error *error)
{
	CLEANUP(free) bool *picked = calloc(snapshot->functions.count + 1, sizeof(*picked));
	const char *pattern = options->histogram ?: "*";
	const long count = picked ? spelling_pick(snapshot, pattern, picked) : -ENOMEM;
	CLEANUP(order_clear) struct order order = { .histograms = picked };
	struct writer writer;
	int r;

	if (count < 0 || order_functions(&order, snapshot, options->sort) < 0)
		return error_memory(error);
	if (!count)
		return error_set(error, -ENOENT, "the report without --histogram has their names",
				 "no traced function matches '%s'", pattern);
	r = keep_called(snapshot, pattern, picked, error) ?: writer_open(&writer, error);
	if (r != 0)
		return r;
	writer.failed = json_write(writer.out, snapshot, &order, JSON_FUNCTIONS) < 0;
	return writer_close(&writer, fd, error);
}
