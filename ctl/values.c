// SPDX-License-Identifier: GPL-2.0
/* The most frequent captured values, beneath a report's table. */
#include <inttypes.h>

#include "rows.h"
#include "table.h"

#define VALUES_SHOWN 5U

static const struct column columns[] = {
	{ "CALLS", true }, { "SHARE", true }, { "HEX", true }, { "INT64", true }, { "INT32", true },
};

static int add_row(struct libscols_table *table, const json_object *item, uint64_t all_calls)
{
	const uint64_t value = strtoull(field_text(item, "value"), NULL, 16);
	const uint64_t calls = field_number(item, "calls");
	struct cell cells[ARRAY_SIZE(columns)];
	const size_t size = sizeof(cells->text);

	snprintf(cells[0].text, size, "%" PRIu64 "%s", calls,
		 field_number(item, "doubt") ? "+" : "");
	snprintf(cells[1].text, size, "%.1f%%", 100 * (double)calls / (double)(all_calls ?: 1));
	snprintf(cells[2].text, size, "0x%" PRIx64, value);
	snprintf(cells[3].text, size, "%" PRId64, (int64_t)value);
	snprintf(cells[4].text, size, "%" PRId32, (int32_t)value);
	return table_add(table, (const char *[]){ cells[0].text, cells[1].text, cells[2].text,
						  cells[3].text, cells[4].text });
}

static int print_capture(const struct rows *rows, size_t index, const json_object *capture)
{
	CLEANUP(scols_unref_table)
	struct libscols_table *table = table_new(&rows->screen, columns, ARRAY_SIZE(columns));
	const json_object *function = field_item(rows->results->session, "functions", index);
	const uint64_t calls = field_number(capture, "calls");
	const size_t count = field_count(capture, "values");
	FILE *out = rows->screen.out;

	if (!table)
		return -ENOMEM;
	fputc('\n', out);
	print_line(out, "%s of %s, seen in %" PRIu64 " of %" PRIu64 " calls: %s%zu value%s",
		   field_text(capture, "capture"), rows->names.items[index], calls,
		   field_number(function, "calls"), field_flag(capture, "exact") ? "" : "over ",
		   count, plural(count));
	for (size_t i = 0; i < MIN(count, (size_t)VALUES_SHOWN); i++)
		if (add_row(table, field_item(capture, "values", i), calls) < 0)
			return -ENOMEM;
	return table_print(table);
}

int print_values(const struct rows *rows)
{
	bool any = false, exact = true;

	for (size_t i = 0; i < rows->names.count; i++) {
		const json_object *function = field_item(rows->results->session, "functions", i);

		for (size_t c = 0; c < field_count(function, "captures"); c++) {
			const json_object *capture = field_item(function, "captures", c);

			any = true;
			exact = exact && field_flag(capture, "exact");
			if (print_capture(rows, i, capture) < 0)
				return -ENOMEM;
		}
	}
	if (any)
		fputs("\nValues are whole registers: read INT32 for an int. --json lists more of them.\n",
		      rows->screen.out);
	if (!exact)
		fputs("Where there were too many to keep, rare ones are missing, and + means at least.\n",
		      rows->screen.out);
	return 0;
}
