// SPDX-License-Identifier: GPL-2.0
#include "changes.h"

#include <inttypes.h>
#include <string.h>

#include "results.h"
#include "table.h"

#define FIGURES_WIDTH 96
#define TOP_ON_TERMINAL 20
#define SIDES 2
#define COLUMNS_PER_FIGURE 3

static const char *const sides[SIDES] = { "before", "after" };
static const char *const figures[] = { "calls", "total_ns", "self_ns" };

static const struct column columns[] = {
	{ "CALLS A", true }, { "CALLS B", true }, { "CHANGE", true },	 { "TOTAL A", true },
	{ "TOTAL B", true }, { "CHANGE", true },  { "SELF A", true },	 { "SELF B", true },
	{ "CHANGE", true },  { "MARK", false },	  { "FUNCTION", false },
};

enum {
	COLUMN_MARK = 9,
	COLUMN_NAME
};

enum {
	ONLY_BEFORE,
	ONLY_AFTER,
	INEXACT,
	PARTLY_TIMED,
	MERGED,
	SIGNS
};

static const char *const legend[SIGNS] = {
	[ONLY_BEFORE] = "A  only in A: B traced no function of this name",
	[ONLY_AFTER] = "B  only in B: A traced no function of this name",
	[INEXACT] = "~  inexact: calls may have been missed",
	[PARTLY_TIMED] = "p  partly timed: some calls have no time",
	[MERGED] = "m  merged: the sum of several clones or functions of this name",
};

static const json_object *side_of(const json_object *object, size_t side)
{
	return json_object_object_get(object, sides[side]);
}

static unsigned int signs_of(const json_object *row, bool timed)
{
	unsigned int signs = 0;

	for (size_t i = 0; i < SIDES; i++) {
		const json_object *side = side_of(row, i);

		if (!side) {
			signs |= 1U << (i ? ONLY_BEFORE : ONLY_AFTER);
			continue;
		}
		if (!field_flag(side, "exact"))
			signs |= 1U << INEXACT;
		if (timed && field_number(side, "timed_calls") < field_number(side, "calls"))
			signs |= 1U << PARTLY_TIMED;
		if (field_number(side, "called_functions") > 1)
			signs |= 1U << MERGED;
	}
	return signs;
}

/* Fills three cells: before, after and the change. */
static void format_figure(const json_object *row, size_t figure, struct cell *cells)
{
	struct cell (*const format)(uint64_t) = figure ? format_duration : format_number;
	const struct cell dash = { "-" };
	uint64_t values[SIDES];
	bool known = true;

	for (size_t i = 0; i < SIDES; i++) {
		const json_object *side = side_of(row, i);
		const bool untimed =
			figure && field_number(side, "calls") && !field_number(side, "timed_calls");

		values[i] = field_number(side, figures[figure]);
		cells[i] = side && !untimed ? format(values[i]) : dash;
		known = known && !untimed;
	}
	cells[SIDES] = known ? format_number(0) : dash;
	if (known && values[0] != values[1])
		snprintf(cells[SIDES].text, sizeof(cells[SIDES].text), "%c%.30s",
			 values[1] > values[0] ? '+' : '-',
			 format(MAX(values[0], values[1]) - MIN(values[0], values[1])).text);
}

static int add_row(struct libscols_table *table, const json_object *row, const char *name,
		   unsigned int signs)
{
	struct cell cells[COLUMN_NAME] = {};
	const char *texts[ARRAY_SIZE(columns)];
	char *mark = cells[COLUMN_MARK].text;

	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		format_figure(row, i, &cells[i * COLUMNS_PER_FIGURE]);
	for (size_t i = 0; i < SIGNS; i++)
		if (signs & 1U << i)
			*mark++ = legend[i][0];
	for (size_t i = 0; i < COLUMN_NAME; i++)
		texts[i] = cells[i].text;
	texts[COLUMN_NAME] = name;
	return table_add(table, texts);
}

static int print_table(const struct screen *screen, const json_object *comparison, size_t top,
		       bool timed)
{
	CLEANUP(scols_unref_table)
	struct libscols_table *table = table_new(screen, columns, ARRAY_SIZE(columns));
	const size_t count = field_count(comparison, "functions"), shown = MIN(top, count);
	unsigned int signs = 0;
	bool folded = false;

	if (!table)
		return -ENOMEM;
	for (size_t i = 0; i < shown; i++) {
		const json_object *row = field_item(comparison, "functions", i);
		const unsigned int own = signs_of(row, timed);
		CLEANUP(free) char *name = strdup(field_text(row, "name"));

		folded |= name && screen_fit(screen, name, FIGURES_WIDTH);
		if (!name || add_row(table, row, name, own) < 0)
			return -ENOMEM;
		signs |= own;
	}
	for (size_t i = COLUMNS_PER_FIGURE; !timed && i < COLUMN_MARK; i++)
		table_hide(table, i);
	if (!signs)
		table_hide(table, COLUMN_MARK);
	if (table_print(table) < 0)
		return -ENOMEM;
	if (signs || folded || shown < count)
		fputc('\n', screen->out);
	for (size_t i = 0; i < SIGNS; i++)
		if (signs & 1U << i)
			print_line(screen->out, "%s", legend[i]);
	if (folded)
		fputs(NAMES_FOLDED, screen->out);
	if (shown < count)
		print_line(screen->out, "Showing %zu of %zu functions; --top all shows the rest.",
			   shown, count);
	return 0;
}

static void print_side(FILE *out, char letter, const char *path, const json_object *side)
{
	const uint64_t calls = field_number(side, "calls");

	print_line(out, "%c: %s: %" PRIu64 " call%s in %s, engine %s", letter, path, calls,
		   plural(calls), format_duration(field_number(side, "duration_ns")).text,
		   field_text(side, "engine"));
}

int changes_show(const struct arguments *arguments, int fd, struct error *error)
{
	CLEANUP(results_clear) struct results results = {};
	const int r = results_load(&results, fd, error);
	size_t top = arguments->top;
	struct screen screen;
	bool timed = true;

	if (r < 0)
		return r;
	screen = screen_paged(!arguments->no_pager);
	if (top == TOP_DEFAULT)
		top = screen.is_terminal ? TOP_ON_TERMINAL : TOP_ALL;
	for (size_t i = 0; i < SIDES; i++) {
		print_side(screen.out, "AB"[i], arguments -> words.items[i],
			   side_of(results.session, i));
		timed = timed && !field_flag(side_of(results.session, i), "count_only");
	}
	if (!field_count(results.session, "functions")) {
		fputs("No traced function was called in either recording.\n", screen.out);
		return 0;
	}
	fputs(timed ? "All times are wall time; SELF leaves out traced callees.\n\n" :
		      "Only calls are compared, since a recording was made with --count.\n\n",
	      screen.out);
	if (print_table(&screen, results.session, top, timed) < 0)
		return error_memory(error);
	fflush(screen.out);
	for (size_t i = 0; i < SIDES; i++)
		print_caveats(screen.is_terminal ? screen.out : stderr,
			      i ? "xtracectl: B: " : "xtracectl: A: ", side_of(results.session, i),
			      false);
	return 0;
}
