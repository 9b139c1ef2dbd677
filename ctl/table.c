// SPDX-License-Identifier: GPL-2.0
#include "table.h"

struct libscols_table *table_new(const struct screen *screen, const struct column *columns,
				 size_t count)
{
	CLEANUP(scols_unref_table) struct libscols_table *table = scols_new_table();

	if (!table)
		return NULL;
	scols_table_set_stream(table, screen->out);
	/* Fitting a terminal would cut long names; it wraps them by itself. */
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	scols_table_enable_noencoding(table, true);
	scols_table_enable_colors(table, screen->colour);
	if (scols_table_set_column_separator(table, "  ") < 0)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		struct libscols_column *column = scols_table_new_column(
			table, columns[i].title, 0, columns[i].right ? SCOLS_FL_RIGHT : 0);

		if (!column || scols_cell_set_color(scols_column_get_header(column), "bold") < 0)
			return NULL;
	}
	return TAKE_PTR(table);
}

int table_add(struct libscols_table *table, const char *const *cells)
{
	struct libscols_line *line = scols_table_new_line(table, NULL);

	for (size_t i = 0; line && i < scols_table_get_ncols(table); i++)
		if (scols_line_set_data(line, i, cells[i]) < 0)
			return -ENOMEM;
	return line ? 0 : -ENOMEM;
}

int table_print(struct libscols_table *table)
{
	return scols_print_table(table) < 0 ? -ENOMEM : 0;
}

void table_hide(struct libscols_table *table, size_t column)
{
	scols_column_set_flags(scols_table_get_column(table, column), SCOLS_FL_HIDDEN);
}
