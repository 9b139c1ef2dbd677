// SPDX-License-Identifier: GPL-2.0
/* The formats of a comparison. */
#include <string.h>

#include "export/comparison.h"
#include "export/growth.h"
#include "export/writer.h"

static const char *const side_names[SIDES] = { "before", "after" };

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static bool lacks_times(const struct tally *tally)
{
	return tally->calls && !tally->timed_calls;
}

/* A time that was not taken has not fallen to 0. */
static uint64_t weight(const struct change *change, enum sort_key key)
{
	const struct tally *a = &change->sides[SIDE_BEFORE], *b = &change->sides[SIDE_AFTER];

	if (key == SORT_CALLS)
		return distance(a->calls, b->calls);
	if (key == SORT_NAME || lacks_times(a) || lacks_times(b))
		return 0;
	return key == SORT_SELF ? distance(a->self_ns, b->self_ns) :
				  distance(a->total_ns, b->total_ns);
}

static int compare_by(const struct change *a, const struct change *b, enum sort_key key)
{
	return (weight(a, key) < weight(b, key)) - (weight(a, key) > weight(b, key));
}

static int compare_changes(const void *left, const void *right, void *data)
{
	const enum sort_key key = *(const enum sort_key *)data;
	const int r = key == SORT_NAME ?
			      0 :
			      (compare_by(left, right, key) ?: compare_by(left, right, SORT_CALLS));

	return r     ?:
		       strcmp(((const struct change *)left)->name,
			      ((const struct change *)right)->name);
}

/* Add the fields of @inner as the object @key. */
static void add_object(struct writer *writer, const char *key, struct writer *inner)
{
	writer->failed |= inner->failed;
	add_value(writer, key, TAKE_PTR(inner->item));
}

static void add_summary(struct writer *writer, const char *key, const struct snapshot *snapshot)
{
	struct writer inner = {};
	uint64_t calls = 0, timed_calls = 0;

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		calls += snapshot->functions.items[i].calls;
		timed_calls += snapshot->functions.items[i].timed_calls;
	}
	add_text(&inner, "name", snapshot->name);
	add_text(&inner, "engine", snapshot->engine);
	add_flag(&inner, "count_only", snapshot->count_only);
	add_number(&inner, "started_ns", snapshot->started_ns);
	add_number(&inner, "duration_ns", snapshot->duration_ns);
	add_number(&inner, "calls", calls);
	add_number(&inner, "timed_calls", timed_calls);
	add_number(&inner, "lost_events", snapshot->lost_events);
	add_texts(&inner, "notes", &snapshot->notes);
	add_object(writer, key, &inner);
}

static void add_tally(struct writer *writer, enum side side, const struct change *change)
{
	const struct tally *tally = &change->sides[side];
	struct writer inner = {};

	if (!tally->functions) {
		add_text(writer, "only",
			 side_names[side == SIDE_BEFORE ? SIDE_AFTER : SIDE_BEFORE]);
		return;
	}
	add_number(&inner, "called_functions", tally->called_functions);
	add_number(&inner, "calls", tally->calls);
	add_flag(&inner, "exact", !tally->inexact);
	add_number(&inner, "timed_calls", tally->timed_calls);
	add_number(&inner, "total_ns", tally->total_ns);
	add_number(&inner, "self_ns", tally->self_ns);
	add_object(writer, side_names[side], &inner);
}

static int write_report(const struct comparison *comparison, enum sort_key key, int *fd,
			struct error *error)
{
	CLEANUP(free) struct change *rows = calloc(comparison->changes.count + 1, sizeof(*rows));
	struct writer writer;
	size_t count = 0;
	int r;

	if (key == SORT_P50 || key == SORT_P99 || key == SORT_MAX)
		return error_set(error, -EINVAL, "sort by total, self, calls or name",
				 "a comparison has no percentiles or maxima to sort by");
	if (!rows)
		return error_memory(error);
	for (size_t i = 0; i < comparison->changes.count; i++) {
		const struct change *change = &comparison->changes.items[i];

		if (change->sides[SIDE_BEFORE].calls || change->sides[SIDE_AFTER].calls)
			rows[count++] = *change;
	}
	qsort_r(rows, count, sizeof(*rows), compare_changes, &key);
	r = writer_open(&writer, error);
	if (r < 0)
		return r;
	for (enum side side = 0; side < SIDES; side++)
		add_summary(&writer, side_names[side], comparison->snapshots[side]);
	flush_fields(&writer);
	fputs(",\n  \"functions\": [", writer.out);
	for (size_t i = 0; i < count; i++) {
		add_text(&writer, "name", rows[i].name);
		add_tally(&writer, SIDE_BEFORE, &rows[i]);
		add_tally(&writer, SIDE_AFTER, &rows[i]);
		flush_item(&writer, i);
	}
	fputs(" ] }\n", writer.out);
	return writer_close(&writer, fd, error);
}

int comparison_write(const struct comparison *comparison, const char *format,
		     const struct export_options *options, int *fd, struct error *error)
{
	if (strcmp(format, XTRACE_FORMAT_REPORT) == 0)
		return write_report(comparison, options->sort, fd, error);
	if (strcmp(format, "svg") == 0)
		return growth_write(comparison, fd, error);
	return error_set(error, -EINVAL, "use report or svg",
			 "'%s' is not a format of a comparison", format);
}
