// SPDX-License-Identifier: GPL-2.0
/* The table of called functions. */
#include "rows.h"
#include "table.h"

static const struct column columns[] = {
	{ "CALLS", true }, { "TOTAL", true }, { "SELF", true },	 { "P50", true },
	{ "P99", true },   { "MAX", true },   { "MARK", false }, { "FUNCTION", false },
};

enum {
	COLUMN_CALLS,
	COLUMN_FIRST_TIME,
	COLUMN_MARK = 6,
	COLUMN_NAME
};

static const char *const time_fields[] = { "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns" };

static int add_function(struct libscols_table *table, const json_object *function, const char *name,
			unsigned int marks)
{
	struct cell cells[ARRAY_SIZE(columns)];
	const char *texts[ARRAY_SIZE(columns)];

	cells[COLUMN_CALLS] = format_number(field_number(function, "calls"));
	for (size_t i = 0; i < ARRAY_SIZE(time_fields); i++)
		cells[COLUMN_FIRST_TIME + i] = format_time(function, time_fields[i]);
	cells[COLUMN_MARK] = format_marks(marks);
	for (size_t i = 0; i < COLUMN_NAME; i++)
		texts[i] = cells[i].text;
	texts[COLUMN_NAME] = name;
	return table_add(table, texts);
}

int print_flat(struct rows *rows)
{
	CLEANUP(scols_unref_table)
	struct libscols_table *table = table_new(&rows->screen, columns, ARRAY_SIZE(columns));
	const json_object *session = rows->results->session;
	const bool count_only = field_flag(session, "count_only");

	if (!table)
		return -ENOMEM;
	for (size_t i = 0; i < rows->names.count; i++) {
		const json_object *function = field_item(session, "functions", i);
		unsigned int marks;

		if (!field_number(function, "calls") || ++rows->available > rows->top)
			continue;
		marks = marks_of(function, count_only);
		if (add_function(table, function, show_name(rows, i), marks) < 0)
			return -ENOMEM;
		rows->marks |= marks;
		rows->shown++;
	}
	for (size_t i = 0; count_only && i < ARRAY_SIZE(time_fields); i++)
		table_hide(table, COLUMN_FIRST_TIME + i);
	if (!rows->marks)
		table_hide(table, COLUMN_MARK);
	return table_print(table);
}
