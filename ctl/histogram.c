// SPDX-License-Identifier: GPL-2.0
/* Each function's calls by duration, as bars. */
#include <inttypes.h>
#include <string.h>

#include "rows.h"
#include "table.h"

#define BAR_WIDTH 36

static const struct column columns[] = {
	{ "FROM", true }, { "BELOW", true }, { "CALLS", true }, { "SO FAR", true }, { "", false },
};

static int add_bar(struct libscols_table *table, const json_object *bar, uint64_t most,
		   double so_far)
{
	const uint64_t calls = field_number(bar, "calls"), high_ns = field_number(bar, "high_ns");
	const size_t length = (size_t)((double)calls / (double)most * BAR_WIDTH);
	const struct cell from = format_duration(field_number(bar, "low_ns"));
	const struct cell below = format_duration(high_ns + (high_ns < UINT64_MAX));
	const struct cell count = format_number(calls);
	char drawing[BAR_WIDTH + 1] = {};
	struct cell share;

	/* A slow call in a million must not look like none, nor the rest like all. */
	drawing[0] = calls ? '.' : '\0';
	memset(drawing, '#', length);
	snprintf(share.text, sizeof(share.text), "%.2f%%",
		 so_far < 1 ? MIN(100 * so_far, 99.99) : 100);
	return table_add(
		table, (const char *[]){ from.text, below.text, count.text, share.text, drawing });
}

static int print_bars(const struct screen *screen, const json_object *function)
{
	CLEANUP(scols_unref_table)
	struct libscols_table *table = table_new(screen, columns, ARRAY_SIZE(columns));
	const double timed = (double)field_number(function, "timed_calls");
	const size_t count = field_count(function, "bars");
	uint64_t most = 1, sum = 0;

	if (!table)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const uint64_t calls = field_number(field_item(function, "bars", i), "calls");

		most = MAX(most, calls);
	}
	for (size_t i = 0; i < count; i++) {
		const json_object *bar = field_item(function, "bars", i);

		sum += field_number(bar, "calls");
		if (add_bar(table, bar, most, (double)sum / timed) < 0)
			return -ENOMEM;
	}
	return table_print(table);
}

int print_histograms(struct rows *rows)
{
	FILE *out = rows->screen.out;

	rows->available = rows->names.count;
	for (; rows->shown < MIN(rows->available, rows->top); rows->shown++) {
		const json_object *function =
			field_item(rows->results->session, "functions", rows->shown);
		const unsigned int marks = marks_of(function, false);
		const uint64_t calls = field_number(function, "calls");
		const uint64_t timed = field_number(function, "timed_calls");

		if (rows->shown)
			fputc('\n', out);
		rows->marks |= marks;
		print_line(out, "%s: %" PRIu64 " of %" PRIu64 " call%s timed%s%s",
			   show_name(rows, rows->shown), timed, calls, plural(calls),
			   marks ? ", marked " : "", marks ? format_marks(marks).text : "");
		if (!timed)
			continue;
		fprintf(out, "min %s  p50 %s  p90 %s  p99 %s  p99.9 %s  max %s\n",
			format_time(function, "min_ns").text, format_time(function, "p50_ns").text,
			format_time(function, "p90_ns").text, format_time(function, "p99_ns").text,
			format_time(function, "p999_ns").text,
			format_time(function, "max_ns").text);
		if (print_bars(&rows->screen, function) < 0)
			return -ENOMEM;
	}
	return 0;
}
