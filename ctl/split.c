// SPDX-License-Identifier: GPL-2.0
/* The tables of --by. */
#include <string.h>

#include "rows.h"
#include "table.h"

enum {
	COLUMN_CALLS,
	COLUMN_TIMED,
	COLUMN_TOTAL,
	COLUMN_MARK = 7,
	COLUMN_PID,
	COLUMN_COMMAND,
	COLUMN_FUNCTION,
	COLUMN_OBJECT,
	COLUMNS
};

static const struct column columns[COLUMNS] = {
	{ "CALLS", true }, { "TIMED", true },	 { "TOTAL", true },	{ "SELF", true },
	{ "P50", true },   { "P99", true },	 { "MAX", true },	{ "MARK", false },
	{ "PID", true },   { "COMMAND", false }, { "FUNCTION", false }, { "OBJECT", false },
};

static const char *const time_fields[] = { "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns" };

static bool is_kind(const json_object *row, const char *kind)
{
	return strcmp(field_text(row, "kind"), kind) == 0;
}

/* Whether a function is inlined or can be timed is the same in every process. */
static unsigned int pid_marks(const json_object *row, const json_object *function, bool count_only)
{
	const unsigned int shared =
		marks_of(function, count_only) & (MARK_INLINED | MARK_ALSO_INLINED | MARK_UNTIMED);
	const unsigned int own = marks_of(row, count_only || (shared & MARK_UNTIMED));

	return shared | own | (is_kind(row, "other") ? MARK_OTHER : 0) |
	       (is_kind(row, "unattributed") ? MARK_UNATTRIBUTED : 0);
}

static const char *command_of(const json_object *row)
{
	if (is_kind(row, "process"))
		return *field_text(row, "command") ? field_text(row, "command") : "(unknown)";
	if (is_kind(row, "interrupts"))
		return "(idle, interrupts)";
	return is_kind(row, "other") ? "(other)" : "(unattributed)";
}

/* The daemon has escaped the text. */
static int add_row(struct libscols_table *table, struct rows *rows, const json_object *row,
		   bool by_pid)
{
	const json_object *session = rows->results->session;
	const bool count_only = field_flag(session, "count_only");
	const size_t function = field_number(row, "function");
	const char *reason = field_text(row, "reason");
	const unsigned int marks =
		by_pid ? pid_marks(row, field_item(session, "functions", function), count_only) :
			 marks_of(row, count_only);
	struct cell cells[COLUMN_COMMAND];
	const char *texts[COLUMNS];

	cells[COLUMN_CALLS] = format_number(field_number(row, "calls"));
	cells[COLUMN_TIMED] = format_number(field_number(row, "timed_calls"));
	for (size_t i = 0; i < ARRAY_SIZE(time_fields); i++)
		cells[COLUMN_TOTAL + i] = json_object_object_get_ex(row, time_fields[i], NULL) ?
						  format_time(row, time_fields[i]) :
						  (struct cell){ "-" };
	cells[COLUMN_MARK] = format_marks(marks);
	cells[COLUMN_PID] =
		*reason ? (struct cell){ "-" } : format_number(field_number(row, "pid"));
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		texts[i] = cells[i].text;
	texts[COLUMN_COMMAND] = command_of(row);
	texts[COLUMN_FUNCTION] = function < rows->names.count ? show_name(rows, function) : "";
	texts[COLUMN_OBJECT] = field_text(row, "object");
	rows->marks |= marks;
	if ((marks & MARK_UNATTRIBUTED) && !strings_contain(&rows->reasons, reason) &&
	    strings_add(&rows->reasons, reason) < 0)
		return -ENOMEM;
	return table_add(table, texts);
}

static bool is_shown(size_t column, const struct rows *rows, bool by_pid)
{
	if (column == COLUMN_CALLS)
		return true;
	if (column < COLUMN_MARK)
		return !field_flag(rows->results->session, "count_only") &&
		       (by_pid || column != COLUMN_TOTAL);
	if (column == COLUMN_MARK)
		return rows->marks;
	return by_pid != (column == COLUMN_OBJECT);
}

int print_split(struct rows *rows)
{
	CLEANUP(scols_unref_table)
	struct libscols_table *table = table_new(&rows->screen, columns, COLUMNS);
	const json_object *session = rows->results->session;
	const bool by_pid = strcmp(rows->by, "pid") == 0;

	if (!table)
		return -ENOMEM;
	rows->available = field_count(session, "rows");
	for (; rows->shown < MIN(rows->available, rows->top); rows->shown++)
		if (add_row(table, rows, field_item(session, "rows", rows->shown), by_pid) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < COLUMNS; i++)
		if (!is_shown(i, rows, by_pid))
			table_hide(table, i);
	return table_print(table);
}
