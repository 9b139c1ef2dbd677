// SPDX-License-Identifier: GPL-2.0
#include <curses.h>
#include <stdarg.h>
#include <string.h>

#include "base/abbreviate.h"
#include "base/clock.h"
#include "base/text.h"
#include "top.h"

#define CELL_WIDTH 10
#define MARK_WIDTH 5
#define MIN_NAME_WIDTH 24
#define HEAD_LINES 3
#define FOOT_LINES 2
#define ELLIPSIS L"..."
#define ELLIPSIS_WIDTH 3
#define HEADING_PAIR 1

static const char *const titles[TOP_SORTS] = { "CALLS/s", "TOTAL/s", "SELF/s",	"P50",
					       "P99",	  "MAX",     "FUNCTION" };

static const char *const help[] = {
	"Up Down PgUp PgDn Home End   move (also k and j)",
	"Enter, Right                 show the function's callers and callees",
	"Left, Esc                    go back, or drop the filter",
	"c t s 5 9 m n                sort by calls, total, self, p50, p99, max, name",
	"/                            list only the names that hold a text",
	"q                            quit",
	"",
	"TOTAL/s and SELF/s are wall time per second, summed over threads. A call's",
	"time counts when it returns. SELF leaves out traced callees. A caller's line",
	"has the calls that it made to the function; a callee's, those that it got.",
	"",
	"Marks: ~ inexact, + also inlined, i inlined, n not timed, p partly timed,",
	"u unwound, c cut, e estimated, ? estimated caller, r with recursive calls.",
	"'xtracectl report' explains them, and prints the session's notes.",
};

/* @text is escaped already. What the locale cannot show becomes a question mark. */
static wchar_t *widen(const char *text)
{
	size_t left = strlen(text);
	wchar_t *wide = calloc(left + 1, sizeof(*wide));

	for (wchar_t *at = wide; at && left; at++) {
		size_t used = mbrtowc(at, text, left, &(mbstate_t){});

		if (used > left) {
			used = 1;
			*at = L'?';
		} else if (wcwidth(*at) < 1) {
			*at = L'?';
		}
		text += used;
		left -= used;
	}
	return wide;
}

/* Returns the columns that the part that fits takes. */
static int put_start(const wchar_t *text, int width)
{
	int used = 0;

	for (; *text && used + wcwidth(*text) <= width; text++) {
		addnwstr(text, 1);
		used += wcwidth(*text);
	}
	return used;
}

/* Arguments go first, from the innermost; then the middle, since the end names the function. */
static void put_name(const char *name, int width)
{
	CLEANUP(free) wchar_t *wide = NULL;
	CLEANUP(free) char *brief = strdup(name);
	const wchar_t *tail;

	if (!brief)
		return;
	abbreviate(brief, (size_t)MAX(width, 0));
	wide = widen(brief);
	if (!wide)
		return;
	if (wcswidth(wide, SIZE_MAX) <= width || width <= ELLIPSIS_WIDTH) {
		put_start(wide, width);
		return;
	}
	width -= put_start(wide, (width - ELLIPSIS_WIDTH) / 3);
	width -= put_start(ELLIPSIS, width);
	tail = wide + wcslen(wide);
	for (int room = width; tail > wide && wcwidth(tail[-1]) <= room;)
		room -= wcwidth(*--tail);
	put_start(tail, width);
}

static PRINTF(2, 3) void put_line(int y, const char *format, ...)
{
	CLEANUP(free) wchar_t *wide = NULL;
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	wide = widen(text);
	if (wide && move(y, 0) == OK)
		put_start(wide, COLS);
}

static struct cell format_value(const struct top *top, const struct top_line *line,
				enum top_sort column)
{
	const double rate =
		(double)line->values[column] * NS_PER_S / (double)MAX(top->span_ns, (uint64_t)1);
	struct cell cell = { "-" };

	if (column == BY_CALLS)
		snprintf(cell.text, sizeof(cell.text), "%.*f", rate > 0 && rate < 10 ? 2 : 0, rate);
	else if (line->role != ROLE_FUNCTION)
		cell = column <= BY_SELF ? format_duration((uint64_t)rate) : (struct cell){};
	else if (field_number(line->function, "timed_calls"))
		cell = format_duration(column <= BY_SELF ? (uint64_t)rate : line->values[column]);
	return cell;
}

/* A narrow terminal loses columns from the right, but the sorted one last. */
static unsigned int choose_columns(enum top_sort sort)
{
	int room = (COLS - MARK_WIDTH - MIN_NAME_WIDTH) / CELL_WIDTH;
	unsigned int columns = 0;

	if (sort != BY_NAME && COLS >= MARK_WIDTH + 2 * CELL_WIDTH) {
		columns = 1U << sort;
		room--;
	}
	for (enum top_sort column = 0; column < BY_NAME && room > 0; column++) {
		room -= column != sort;
		columns |= 1U << column;
	}
	return columns;
}

/* Without @line, the titles. */
static void draw_row(const struct top *top, int y, const struct top_line *line)
{
	static const char *const roles[] = { "caller ", "", "  callee " };
	const unsigned int columns = choose_columns(top->sort);

	if (move(y, 0) != OK)
		return;
	for (enum top_sort column = 0; column < BY_NAME; column++) {
		if (!(columns & 1U << column))
			continue;
		if (line)
			printw("%*s", CELL_WIDTH, format_value(top, line, column).text);
		else
			printw("%*s%c", CELL_WIDTH - 1, titles[column],
			       column == top->sort ? '*' : ' ');
	}
	if (columns)
		printw(" %-*.*s", MARK_WIDTH - 1, MARK_WIDTH - 1,
		       format_marks(line ? line->marks : 0).text);
	if (line && COLS > MIN_NAME_WIDTH)
		addstr(roles[line->role]);
	put_name(line ? line->name : titles[BY_NAME], COLS - getcurx(stdscr));
}

static void draw_head(const struct top *top)
{
	const json_object *session = top->now.results.session;
	CLEANUP(free) char *name = text_escape(field_text(session, "name"));

	put_line(0, "%s: %s, %s of %s functions called, %s events lost, %zu note%s", name ?: "",
		 field_flag(session, "active") ? "tracing" : "not live",
		 format_number(field_number(session, "called_functions")).text,
		 format_number(field_number(session, "traced_functions")).text,
		 format_number(field_number(session, "lost_events")).text,
		 field_count(session, "notes"), plural(field_count(session, "notes")));
	if (top->late)
		put_line(1, "xtraced is not answering; these figures are old.");
	else
		put_line(1, "Wall time. Rates over the %s %s; percentiles over the whole %s.",
			 top->before.results.session ? "last" : "whole",
			 format_duration(top->span_ns).text,
			 format_duration(field_number(session, "duration_ns")).text);
	draw_row(top, 2, NULL);
	mvchgat(2, 0, -1, A_BOLD, top->colour ? HEADING_PAIR : 0, NULL);
}

static void draw_foot(const struct top *top)
{
	if (!top->n_lines)
		put_line(LINES - 2, top->filter[0] ? "No called function matches the filter." :
						     "No traced function has been called.");
	else if (top->path.count && top->n_lines == 1)
		put_line(LINES - 2, "The call tree has no traced caller or callee of it.");
	else if (move(LINES - 2, 0) == OK)
		put_name(top->lines[top->cursor].name, COLS);
	if (top->typing)
		put_line(LINES - 1, "Filter: %ls_", top->filter);
	else if (top->path.count)
		put_line(LINES - 1, "q quit  ? help  Left back  Enter step in");
	else if (top->filter[0])
		put_line(LINES - 1, "q quit  ? help  Esc drop the filter '%ls'", top->filter);
	else
		put_line(LINES - 1,
			 "q quit  ? help  Enter callers and callees  / filter  c t s 5 9 m n sort");
}

static void draw_table(struct top *top)
{
	const bool framed = LINES > HEAD_LINES + FOOT_LINES;
	const int first_y = framed ? HEAD_LINES : 0;

	top->page = (size_t)(framed ? LINES - HEAD_LINES - FOOT_LINES : MAX(LINES, 1));
	top->first_shown = MIN(top->first_shown, top->n_lines - MIN(top->n_lines, top->page));
	top->first_shown = MIN(top->first_shown, top->cursor);
	if (top->cursor >= top->first_shown + top->page)
		top->first_shown = top->cursor + 1 - top->page;
	for (size_t i = 0; i < top->page && top->first_shown + i < top->n_lines; i++) {
		draw_row(top, first_y + (int)i, &top->lines[top->first_shown + i]);
		if (top->first_shown + i == top->cursor)
			mvchgat(first_y + (int)i, 0, -1, A_REVERSE, 0, NULL);
	}
	if (framed) {
		draw_head(top);
		draw_foot(top);
	}
}

void top_draw(struct top *top)
{
	erase();
	if (top->colour)
		init_pair(HEADING_PAIR, COLOR_CYAN, -1);
	if (top->help) {
		put_line(0, "Any key closes this help.");
		for (size_t i = 0; i < ARRAY_SIZE(help); i++)
			put_line((int)i + 2, "%s", help[i]);
	} else {
		draw_table(top);
	}
	refresh();
}
