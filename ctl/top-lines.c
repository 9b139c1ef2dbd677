// SPDX-License-Identifier: GPL-2.0
/* The lines of the live view: what one sample has more than the one before. */
#include <string.h>

#include "top.h"

static const char *const fields[BY_NAME] = { "calls",  "total_ns", "self_ns",
					     "p50_ns", "p99_ns",   "max_ns" };

static void sample_clear(struct top_sample *sample)
{
	results_clear(&sample->results);
	strings_clear(&sample->names);
	strings_clear(&sample->keys);
	*sample = (struct top_sample){};
}

void top_clear(struct top *top)
{
	sample_clear(&top->now);
	sample_clear(&top->before);
	strings_clear(&top->path);
	free(top->lines);
	free(top->selected);
}

static int add_keys(struct top_sample *sample)
{
	const json_object *session = sample->results.session;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < sample->names.count; i++) {
		const json_object *function = field_item(session, "functions", i);

		r = strings_addf(&sample->keys, "%s %s %s %s", field_text(function, "address"),
				 field_text(function, "build_id"), field_text(function, "symbol"),
				 field_text(function, "object"));
	}
	return r;
}

int top_load(struct top *top, int fd, bool has_tree, struct error *error)
{
	const json_object *now, *before = top->now.results.session;
	int r;

	sample_clear(&top->before);
	top->before = top->now;
	top->now = (struct top_sample){ .has_tree = has_tree };
	r = results_load(&top->now.results, fd, error);
	if (r < 0)
		return r;
	now = top->now.results.session;
	if (!field_flag(now, "active") || (has_tree && !top->before.has_tree) ||
	    field_number(now, "started_ns") != field_number(before, "started_ns") ||
	    field_number(now, "duration_ns") <= field_number(before, "duration_ns"))
		sample_clear(&top->before);
	top->span_ns = field_number(now, "duration_ns") -
		       field_number(top->before.results.session, "duration_ns");
	if (function_names(now, &top->now.names) < 0 || add_keys(&top->now) < 0)
		return error_memory(error);
	return 0;
}

static void add_row(struct top_line *line, const struct xtrace_row *row)
{
	line->values[BY_CALLS] += row->calls;
	line->values[BY_TOTAL] += row->total_ns;
	line->values[BY_SELF] += row->self_ns;
	line->marks |= (row->flags & XTRACE_ROW_RECURSIVE ? MARK_RECURSIVE : 0) |
		       (row->flags & XTRACE_ROW_ESTIMATED ? MARK_GUESSED : 0);
}

/* @lines has a run of all functions for each role. */
static void add_neighbours(const struct top_sample *sample, size_t focus, struct top_line *lines)
{
	const struct xtrace_row *rows = sample->results.rows;

	for (size_t i = 0; i < sample->results.n_rows; i++) {
		const uint32_t callee = rows[i].function;
		const uint32_t caller = rows[i].parent == XTRACE_ROW_NONE ?
						XTRACE_ROW_NONE :
						rows[rows[i].parent].function;

		if (caller == XTRACE_ROW_NONE || callee == XTRACE_ROW_NONE)
			continue;
		if (callee == focus)
			add_row(&lines[ROLE_CALLER * sample->keys.count + caller], &rows[i]);
		if (caller == focus)
			add_row(&lines[ROLE_CALLEE * sample->keys.count + callee], &rows[i]);
	}
}

static int compare_identity(const void *left, const void *right)
{
	const struct top_line *a = left, *b = right;

	return (int)a->role - (int)b->role ?: strcmp(a->key, b->key);
}

/* Lines with the sums since the session began, in the order of compare_identity(). */
static struct top_line *gather(const struct top_sample *sample, const char *focus, size_t *count)
{
	const json_object *session = sample->results.session;
	const size_t n = sample->keys.count, all = (ROLE_CALLEE + 1) * n;
	struct top_line *lines = calloc(all + 1, sizeof(*lines));

	*count = 0;
	if (!lines)
		return NULL;
	for (size_t i = 0; i < n; i++) {
		const json_object *function = field_item(session, "functions", i);
		struct top_line *line = &lines[ROLE_FUNCTION * n + i];

		if (focus && strcmp(focus, sample->keys.items[i]) != 0)
			continue;
		for (size_t column = 0; column < BY_NAME; column++)
			line->values[column] = field_number(function, fields[column]);
		line->marks = marks_of(function, field_flag(session, "count_only"));
		if (focus)
			add_neighbours(sample, i, lines);
	}
	for (size_t i = 0; n && i < all; i++) {
		struct top_line line = lines[i];

		if (!line.values[BY_CALLS] && !line.values[BY_TOTAL])
			continue;
		line.role = (enum top_role)(i / n);
		line.name = sample->names.items[i % n];
		line.key = sample->keys.items[i % n];
		line.function = field_item(session, "functions", i % n);
		lines[(*count)++] = line;
	}
	qsort(lines, *count, sizeof(*lines), compare_identity);
	return lines;
}

static int compare_shown(const void *left, const void *right, void *sort)
{
	const enum top_sort column = *(const enum top_sort *)sort;
	const struct top_line *a = left, *b = right;

	if (a->role != b->role)
		return (int)a->role - (int)b->role;
	if (column != BY_NAME && a->values[column] != b->values[column])
		return a->values[column] < b->values[column] ? 1 : -1;
	if (column != BY_NAME && a->values[BY_CALLS] != b->values[BY_CALLS])
		return a->values[BY_CALLS] < b->values[BY_CALLS] ? 1 : -1;
	return strcmp(a->name, b->name);
}

static void place_cursor(struct top *top)
{
	top->cursor = 0;
	for (size_t i = 0; top->selected && i < top->n_lines; i++)
		if (top->lines[i].role == top->selected_role &&
		    strcmp(top->lines[i].key, top->selected) == 0)
			top->cursor = i;
}

int top_build_lines(struct top *top)
{
	const char *focus = top->path.count ? top->path.items[top->path.count - 1] : NULL;
	char filter[4 * TOP_FILTER_MAX + 1] = "";
	size_t n_old, n_new;
	CLEANUP(free) struct top_line *old = gather(&top->before, focus, &n_old);

	free(top->lines);
	top->n_lines = 0;
	top->lines = gather(&top->now, focus, &n_new);
	if (!old || !top->lines)
		return -ENOMEM;
	if (!focus)
		wcstombs(filter, top->filter, sizeof(filter) - 1);
	for (size_t i = 0; i < n_new; i++) {
		struct top_line line = top->lines[i];
		const struct top_line *was =
			bsearch(&line, old, n_old, sizeof(*old), compare_identity);

		for (size_t column = 0; was && column <= BY_SELF; column++)
			line.values[column] -= MIN(line.values[column], was->values[column]);
		if (strcasestr(line.name, filter))
			top->lines[top->n_lines++] = line;
	}
	qsort_r(top->lines, top->n_lines, sizeof(*top->lines), compare_shown, &top->sort);
	place_cursor(top);
	return 0;
}
