// SPDX-License-Identifier: GPL-2.0
#include "export/split.h"

#include <string.h>

#include "profile/histogram.h"

struct row {
	struct figures figures;
	const char *name;
	size_t serial; /* settles ties */
	uint32_t function;
	const struct share *share; /* by pid; NULL for the calls that no process accounts for */
	uint32_t n_functions;	   /* by object: how many were called */
	bool exact, partial;
};

struct row_list {
	struct row *items;
	size_t count, capacity;
};

static uint64_t weight(const struct figures *figures, enum sort_key key)
{
	const uint64_t weights[] = {
		[SORT_TOTAL] = figures->total_ns,
		[SORT_SELF] = figures->self_ns,
		[SORT_CALLS] = figures->calls,
		[SORT_P50] = figures->p50_ns,
		[SORT_P99] = figures->p99_ns,
		[SORT_MAX] = figures->max_ns,
		[SORT_NAME] = 0,
	};

	return weights[key];
}

static int compare_rows(const void *left, const void *right, void *data)
{
	const enum sort_key key = *(const enum sort_key *)data;
	const struct row *a = left, *b = right;
	const uint64_t x = weight(&a->figures, key), y = weight(&b->figures, key);

	if (x != y)
		return x > y ? -1 : 1;
	if (key != SORT_NAME && a->figures.calls != b->figures.calls)
		return a->figures.calls > b->figures.calls ? -1 : 1;
	return strcmp(a->name, b->name) ?: (a->serial > b->serial) - (a->serial < b->serial);
}

static void sort_rows(struct row_list *rows, enum sort_key key)
{
	for (size_t i = 0; i < rows->count; i++)
		rows->items[i].serial = i;
	if (rows->count)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows, &key);
}

static void add_figures(struct writer *writer, const struct row *row)
{
	add_number(writer, "calls", row->figures.calls);
	add_flag(writer, "exact", row->exact);
	add_number(writer, "timed_calls", row->figures.timed_calls);
	add_number(writer, "unwound_calls", row->figures.unwound_calls);
	add_number(writer, "cut_calls", row->figures.cut_calls);
	add_number(writer, "estimated_calls", row->figures.estimated_calls);
	add_number(writer, "self_ns", row->figures.self_ns);
	/* In a range of history, a process has no histogram of its own. */
	if (row->figures.timed_calls && !row->figures.p99_ns && row->figures.self_ns)
		return;
	add_number(writer, "p50_ns", row->figures.p50_ns);
	add_number(writer, "p99_ns", row->figures.p99_ns);
	add_number(writer, "max_ns", row->figures.max_ns);
}

/* Shares hold every time, so they leave over only calls; without any, everything is left. */
static int list_pids(const struct snapshot *snapshot, struct row_list *rows)
{
	const struct share *shares = snapshot->shares.items;
	size_t next = 0;

	if (ARRAY_RESERVE(rows, snapshot->shares.count + snapshot->functions.count) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];
		struct row rest = { .figures = snapshot_figures(function),
				    .name = function->label.name,
				    .function = i,
				    .exact = function->exact };

		for (; next < snapshot->shares.count && shares[next].function == i; next++) {
			const struct share *share = &shares[next];
			const uint64_t left = rest.figures.calls;

			rows->items[rows->count++] = (struct row){ .figures = share->figures,
								   .name = rest.name,
								   .function = i,
								   .share = share,
								   .exact = share->exact };
			rest.figures =
				(struct figures){ .calls = left - MIN(left, share->figures.calls) };
		}
		if (rest.figures.calls)
			rows->items[rows->count++] = rest;
	}
	return 0;
}

static const char *why_unattributed(const struct snapshot *snapshot, const struct row *row)
{
	if (snapshot->unsplit)
		return "the recording's format has no figures by process";
	if (snapshot->count_only)
		return "all processes share one counter, and --count makes no events to split it by";
	if (snapshot->functions.items[row->function].untimed)
		return "all processes share one counter, and an untimed function makes no events";
	if (snapshot->lost_events)
		return "all processes share one counter, and events were lost";
	if (snapshot->active)
		return "all processes share one counter, which is ahead of the events read so far";
	return "the calls were counted, but no event tells their process";
}

static void add_owner(struct writer *writer, const struct snapshot *snapshot, const struct row *row)
{
	const struct owner *owner;

	if (!row->share) {
		add_text(writer, "kind", "unattributed");
		add_text(writer, "reason", why_unattributed(snapshot, row));
		return;
	}
	if (row->share->owner == OWNER_OTHER) {
		add_text(writer, "kind", "other");
		add_text(writer, "reason", "the session has reached its limit of rows by process");
		return;
	}
	owner = &snapshot->owners.items[row->share->owner];
	add_text(writer, "kind", owner->pid ? "process" : "interrupts");
	add_number(writer, "process", row->share->owner);
	add_number(writer, "pid", owner->pid);
	if (owner->command)
		add_text(writer, "command", owner->command);
}

void split_write_pids(struct writer *writer, const struct snapshot *snapshot,
		      const struct order *order)
{
	CLEANUP(free) uint32_t *places = calloc(snapshot->functions.count + 1, sizeof(*places));
	CLEANUP(array_free) struct row_list rows = {};

	if (!places || list_pids(snapshot, &rows) < 0) {
		writer->failed = true;
		return;
	}
	for (uint32_t i = 0; i < snapshot->functions.count; i++)
		places[order->functions[i]] = i;
	sort_rows(&rows, order->key);
	fputs(",\n  \"rows\": [", writer->out);
	for (size_t i = 0; i < rows.count; i++) {
		const struct row *row = &rows.items[i];

		add_owner(writer, snapshot, row);
		add_number(writer, "function", places[row->function]);
		add_text(writer, "name", row->name);
		add_figures(writer, row);
		add_number(writer, "total_ns", row->figures.total_ns);
		flush_item(writer, i);
	}
	fputs(" ]", writer->out);
}

static int compare_objects(const void *left, const void *right)
{
	const struct label *a = &(*(const struct snapshot_function *const *)left)->label;
	const struct label *b = &(*(const struct snapshot_function *const *)right)->label;

	return strcmp(a->object, b->object) ?: strcmp(a->build_id, b->build_id);
}

/* Adds the row of @count functions of one object. */
static int sum_object(const struct snapshot *snapshot, const struct snapshot_function **functions,
		      size_t count, struct row_list *rows)
{
	struct bucket buckets[HISTOGRAM_BUCKETS];
	struct snapshot_function sum = { .min_ns = UINT64_MAX,
					 .buckets = { buckets, HISTOGRAM_BUCKETS, 0 } };
	struct row row = { .name = functions[0]->label.object,
			   .function = (uint32_t)(functions[0] - snapshot->functions.items),
			   .exact = true };

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		buckets[i] = (struct bucket){ .index = i };
	for (size_t i = 0; i < count; i++) {
		const struct snapshot_function *function = functions[i];

		snapshot_add(&sum, function);
		for (size_t b = 0; b < function->buckets.count; b++)
			buckets[function->buckets.items[b].index].calls +=
				function->buckets.items[b].calls;
		row.n_functions += function->calls > 0;
		row.exact = row.exact && function->exact;
		row.partial = row.partial || function->label.inlined_into.count;
	}
	row.figures = snapshot_figures(&sum);
	return sum.calls ? ARRAY_PUSH(rows, row) : 0;
}

static int list_objects(const struct snapshot *snapshot, struct row_list *rows)
{
	const size_t count = snapshot->functions.count, size = sizeof(struct snapshot_function *);
	CLEANUP(free) const struct snapshot_function **sorted = calloc(count + 1, size);

	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		sorted[i] = &snapshot->functions.items[i];
	qsort(sorted, count, size, compare_objects);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_objects(&sorted[first], &sorted[end]) == 0)
			end++;
		if (sum_object(snapshot, sorted + first, end - first, rows) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* An object has no total: its functions' totals overlap wherever one calls another. */
void split_write_objects(struct writer *writer, const struct snapshot *snapshot,
			 const struct order *order)
{
	CLEANUP(array_free) struct row_list rows = {};

	if (list_objects(snapshot, &rows) < 0) {
		writer->failed = true;
		return;
	}
	sort_rows(&rows, order->key == SORT_TOTAL ? SORT_SELF : order->key);
	fputs(",\n  \"rows\": [", writer->out);
	for (size_t i = 0; i < rows.count; i++) {
		const struct row *row = &rows.items[i];

		add_text(writer, "object", row->name);
		add_text(writer, "build_id",
			 snapshot->functions.items[row->function].label.build_id);
		add_number(writer, "called_functions", row->n_functions);
		add_flag(writer, "partial", row->partial);
		add_figures(writer, row);
		flush_item(writer, i);
	}
	fputs(" ]", writer->out);
}
