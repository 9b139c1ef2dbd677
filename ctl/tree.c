// SPDX-License-Identifier: GPL-2.0
/* The call tree. It can have a million rows, so they are printed as they come, not as a table. */
#include <string.h>

#include "rows.h"

#define TIME_WIDTH 10
#define MARK_WIDTH 4
#define GAP 2
#define INDENT 2
#define MAX_INDENTED_DEPTH 40
#define OTHER_NAME "[calls past the tree's limit]"

/* A row has no such counts of its own, so it bears its function's marks. */
#define FUNCTION_MARKS (MARK_INEXACT | MARK_UNTIMED | MARK_CUT | MARK_ESTIMATED | MARK_UNWOUND)

/* Rows heavier than @total_ns are shown, and the first @ties of those that are as heavy. */
struct cutoff {
	uint64_t total_ns;
	size_t ties;
};

static int compare_falling(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a < b) - (a > b);
}

/* A parent is no lighter than its child and comes first, so every row shown has its callers. */
static int find_cutoff(const struct results *results, size_t top, struct cutoff *cutoff)
{
	CLEANUP(free) uint64_t *totals = NULL;

	*cutoff = (struct cutoff){ .ties = SIZE_MAX };
	if (top >= results->n_rows)
		return 0;
	totals = calloc(results->n_rows, sizeof(*totals));
	if (!totals)
		return -ENOMEM;
	for (size_t i = 0; i < results->n_rows; i++)
		totals[i] = results->rows[i].total_ns;
	qsort(totals, results->n_rows, sizeof(*totals), compare_falling);
	*cutoff = (struct cutoff){ .total_ns = totals[top - 1] };
	for (size_t i = 0; i < top; i++)
		cutoff->ties += totals[i] == cutoff->total_ns;
	return 0;
}

static bool passes(struct cutoff *cutoff, const struct xtrace_row *row)
{
	if (row->total_ns != cutoff->total_ns)
		return row->total_ns > cutoff->total_ns;
	if (cutoff->ties == 0)
		return false;
	cutoff->ties--;
	return true;
}

static void put_spaces(FILE *out, size_t count)
{
	while (count--)
		putc_unlocked(' ', out);
}

static void put_right(FILE *out, const char *text, size_t width)
{
	put_spaces(out, width - MIN(width, strlen(text)));
	fputs_unlocked(text, out);
	put_spaces(out, GAP);
}

static void put_row(FILE *out, const struct xtrace_row *row, size_t calls_width, unsigned int marks,
		    const char *name)
{
	put_right(out, format_number(row->calls).text, calls_width);
	put_right(out, format_duration(row->total_ns).text, TIME_WIDTH);
	put_right(out, format_duration(row->self_ns).text, TIME_WIDTH);
	put_right(out, format_marks(marks).text, MARK_WIDTH);
	put_spaces(out, (size_t)MIN(row->depth, MAX_INDENTED_DEPTH) * INDENT);
	if (row->depth > MAX_INDENTED_DEPTH)
		fprintf(out, "[depth %u] ", row->depth);
	fputs_unlocked(name, out);
	if (row->site)
		fprintf(out, "  [from +%#x]", row->site);
	putc_unlocked('\n', out);
}

static size_t put_titles(const struct rows *rows)
{
	const bool bold = rows->screen.colour;
	uint64_t most = 0;
	size_t width;

	for (size_t i = 0; i < rows->results->n_rows; i++)
		most = MAX(most, rows->results->rows[i].calls);
	width = MAX(strlen(format_number(most).text), strlen("CALLS"));
	fprintf(rows->screen.out, "%s%*s  %*s  %*s  MARK  FUNCTION%s\n", bold ? "\033[1m" : "",
		(int)width, "CALLS", TIME_WIDTH, "TOTAL", TIME_WIDTH, "SELF",
		bold ? "\033[0m" : "");
	return width;
}

int print_tree(struct rows *rows)
{
	const struct results *results = rows->results;
	CLEANUP(free)
	unsigned int *function_marks = calloc(rows->names.count + 1, sizeof(*function_marks));
	struct cutoff cutoff;
	size_t calls_width;

	if (!function_marks || find_cutoff(results, rows->top, &cutoff) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < rows->names.count; i++)
		function_marks[i] = marks_of(field_item(results->session, "functions", i), false) &
				    FUNCTION_MARKS;
	calls_width = put_titles(rows);
	rows->available = results->n_rows;
	for (size_t i = 0; i < results->n_rows; i++) {
		const struct xtrace_row *row = &results->rows[i];
		const bool other = row->function == XTRACE_ROW_NONE;
		const unsigned int marks = (other ? 0 : function_marks[row->function]) |
					   (row->flags & XTRACE_ROW_ESTIMATED ? MARK_GUESSED : 0) |
					   (row->flags & XTRACE_ROW_RECURSIVE ? MARK_RECURSIVE : 0);

		if (!passes(&cutoff, row))
			continue;
		put_row(rows->screen.out, row, calls_width, marks,
			other ? OTHER_NAME : show_name(rows, row->function));
		rows->marks |= marks;
		rows->shown++;
	}
	return 0;
}
