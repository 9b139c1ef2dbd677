// SPDX-License-Identifier: GPL-2.0
#include "rows.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

/* What the figures, and some indentation, take of a line. */
#define FIGURES_WIDTH 66

static const struct {
	enum mark mark;
	char sign;
	const char *meaning;
} legend[] = {
	{ MARK_INEXACT, '~', "inexact: calls may have been missed" },
	{ MARK_SAMPLED, 's',
	  "sampled: the budget armed it only in short windows; calls are an estimate" },
	{ MARK_WINDOWED, 'w',
	  "windows: the budget timed it only in short windows; total and self are scaled up" },
	{ MARK_ALSO_INLINED, '+',
	  "partial count: the function is also inlined in places, where calls are not seen" },
	{ MARK_INLINED, 'i', "inlined: counted by the profiling call that was inlined with it" },
	{ MARK_UNTIMED, 'n', "not timed: the function can only be counted" },
	{ MARK_PARTIAL, 'p',
	  "partly timed: some calls had not returned, or their events were lost" },
	{ MARK_UNWOUND, 'u',
	  "unwound: some calls were left by an exception or longjmp, and have no time" },
	{ MARK_CUT, 'c', "cut: some calls are timed only up to a tail jump into untraced code" },
	{ MARK_ESTIMATED, 'e',
	  "estimated: some calls are timed through a tail jump whose target was not seen" },
	{ MARK_GUESSED, '?',
	  "estimated caller: after a stack switch, an indirect tail jump or a loss" },
	{ MARK_RECURSIVE, 'r', "recursive: deeper calls of the function are folded into this row" },
	{ MARK_UNATTRIBUTED, 'x', "unattributed: the process that made these calls is not known" },
	{ MARK_OTHER, 'o', "other: the sum of the processes past the session's limit of rows" },
};

unsigned int marks_of(const json_object *function, bool count_only)
{
	const uint64_t unwound = field_number(function, "unwound_calls");
	unsigned int marks = field_flag(function, "exact") ? 0 : MARK_INEXACT;

	marks |= (field_flag(function, "inlined") ? MARK_INLINED : 0) |
		 (field_flag(function, "partial") ? MARK_ALSO_INLINED : 0);
	if (strcmp(field_text(function, "pace"), "sampled") == 0)
		marks |= MARK_SAMPLED;
	if (count_only)
		return marks;
	if (*field_text(function, "untimed"))
		marks |= MARK_UNTIMED;
	else if (json_object_object_get_ex(function, "projected_total_ns", NULL))
		marks |= MARK_WINDOWED;
	else if (field_number(function, "timed_calls") + unwound < field_number(function, "calls"))
		marks |= MARK_PARTIAL;
	return marks | (unwound ? MARK_UNWOUND : 0) |
	       (field_number(function, "cut_calls") ? MARK_CUT : 0) |
	       (field_number(function, "estimated_calls") ? MARK_ESTIMATED : 0);
}

struct cell format_marks(unsigned int marks)
{
	struct cell cell = {};
	char *end = cell.text;

	for (size_t i = 0; i < ARRAY_SIZE(legend); i++)
		if (marks & legend[i].mark)
			*end++ = legend[i].sign;
	return cell;
}

struct cell format_time(const json_object *row, const char *key)
{
	char projected[sizeof("projected_total_ns")];
	uint64_t ns;

	snprintf(projected, sizeof(projected), "projected_%s", key);
	ns = field_number(row, projected) ?: field_number(row, key);

	return ns || field_number(row, "timed_calls") ? format_duration(ns) : (struct cell){ "-" };
}

void print_legend(FILE *out, unsigned int marks)
{
	for (size_t i = 0; i < ARRAY_SIZE(legend); i++)
		if (marks & legend[i].mark)
			fprintf(out, "%c  %s\n", legend[i].sign, legend[i].meaning);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* @sorted holds @name at least once. */
static bool is_shared(const char *name, const char **sorted, size_t count)
{
	const char **at = bsearch(&name, sorted, count, sizeof(*sorted), compare_names);

	return (at > sorted && strcmp(at[-1], name) == 0) ||
	       (at + 1 < sorted + count && strcmp(at[1], name) == 0);
}

static int add_name(struct strings *names, const json_object *function, bool shared)
{
	const char *name = field_text(function, "name"), *file = field_text(function, "file");
	char *escaped;
	int r;

	if (!shared)
		r = strings_add(names, name);
	else if (*file && !field_number(function, "line"))
		r = strings_addf(names, "%s [%s]", name, basename(file));
	else if (*file)
		r = strings_addf(names, "%s [%s:%" PRIu64 "]", name, basename(file),
				 field_number(function, "line"));
	else
		r = strings_addf(names, "%s [%s+%s]", name,
				 basename(field_text(function, "object")),
				 field_text(function, "address"));
	escaped = r < 0 ? NULL : text_escape(names->items[names->count - 1]);
	if (!escaped)
		return -ENOMEM;
	free(names->items[names->count - 1]);
	names->items[names->count - 1] = escaped;
	return 0;
}

int function_names(const json_object *session, struct strings *names)
{
	const size_t count = field_count(session, "functions");
	CLEANUP(free) const char **sorted = calloc(count + 1, sizeof(*sorted));

	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		sorted[i] = field_text(field_item(session, "functions", i), "name");
	qsort(sorted, count, sizeof(*sorted), compare_names);
	for (size_t i = 0; i < count; i++) {
		const json_object *function = field_item(session, "functions", i);

		if (add_name(names, function,
			     is_shared(field_text(function, "name"), sorted, count)) < 0)
			return -ENOMEM;
	}
	return 0;
}

int name_rows(struct rows *rows)
{
	const int r = function_names(rows->results->session, &rows->names);

	for (size_t i = 0; i < rows->names.count; i++)
		screen_fit(&rows->screen, rows->names.items[i], FIGURES_WIDTH);
	return r;
}

const char *show_name(struct rows *rows, size_t function)
{
	const char *name = rows->names.items[function];

	if (rows->screen.width && !rows->folded)
		rows->folded = strstr(name, "<~>") || strstr(name, "(~)");
	return name;
}
