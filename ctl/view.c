// SPDX-License-Identifier: GPL-2.0
#include "view.h"

#include <inttypes.h>
#include <string.h>

#include "output.h"
#include "rows.h"
#include "slow.h"

#define TOP_ON_TERMINAL 20
#define MAX_LISTED 5

const char *view_format(const struct arguments *arguments)
{
	if (arguments->histogram)
		return XTRACE_FORMAT_HISTOGRAM;
	if (arguments->slow)
		return XTRACE_FORMAT_SLOW;
	if (arguments->by)
		return strcmp(arguments->by, "pid") == 0 ? XTRACE_FORMAT_BY_PID :
							   XTRACE_FORMAT_BY_OBJECT;
	if (!arguments->tree)
		return XTRACE_FORMAT_REPORT;
	return arguments->json ? XTRACE_FORMAT_TREE : XTRACE_FORMAT_TREE_ROWS;
}

static void print_heading(FILE *out, const json_object *session)
{
	const uint64_t calls = field_number(session, "calls");
	const uint64_t traced = field_number(session, "traced_functions");

	print_line(out,
		   "%s: %" PRIu64 " call%s in %s%s, engine %s; %" PRIu64 " of %" PRIu64
		   " traced function%s called",
		   field_text(session, "name"), calls, plural(calls),
		   format_duration(field_number(session, "duration_ns")).text,
		   field_flag(session, "active") ? " so far" : "", field_text(session, "engine"),
		   field_number(session, "called_functions"), traced, plural(traced));
	if (calls)
		fputs(field_flag(session, "count_only") ?
			      "Calls were counted, not timed (--count).\n\n" :
			      "All times are wall time; SELF leaves out traced callees.\n\n",
		      out);
}

/* Says why there are no rows, if that is so. */
static bool explain_empty(const struct results *results, bool tree, FILE *out)
{
	const json_object *session = results->session;

	if (!field_number(session, "calls"))
		fputs(field_flag(session, "active") ?
			      "No traced function has been called yet. Give the target some work, or trace more functions.\n" :
			      "No traced function was called. Trace more functions, or for longer.\n",
		      out);
	else if (!tree || results->n_rows)
		return false;
	else if (field_flag(session, "count_only"))
		fputs("There is no call tree, since counting does not see callers. Trace again without --count.\n",
		      out);
	else
		fputs("There is no call tree, since no call was timed. The report without --tree has the counts.\n",
		      out);
	return true;
}

static void print_untimed(FILE *out, const struct rows *rows)
{
	size_t count = 0;

	for (size_t i = 0; i < rows->names.count; i++) {
		const json_object *function = field_item(rows->results->session, "functions", i);
		const char *reason = field_text(function, "untimed");

		if (*reason && field_number(function, "calls") && ++count <= MAX_LISTED)
			print_line(out, "%s is not timed: %s", rows->names.items[i], reason);
	}
	if (count > MAX_LISTED)
		fprintf(out, "%zu more are not timed; --json says why\n", count - MAX_LISTED);
}

static void print_footer(const struct rows *rows, bool tree)
{
	const char *flat_rows = rows->by ? "rows" : "called functions";
	FILE *out = rows->screen.out;

	if (rows->marks || rows->folded || rows->shown < rows->available)
		fputc('\n', out);
	print_legend(out, rows->marks);
	if (rows->folded)
		fputs(NAMES_FOLDED, out);
	for (size_t i = 0; i < rows->reasons.count; i++)
		print_line(out, "Calls are unattributed because %s.", rows->reasons.items[i]);
	if (rows->marks & MARK_UNTIMED)
		print_untimed(out, rows);
	if (rows->shown < rows->available)
		fprintf(out, "Showing %zu of %zu %s; --top all shows the rest.\n", rows->shown,
			rows->available, tree ? "calling contexts" : flat_rows);
}

/* Returns whether there is more to say. */
static bool introduce_callers(const struct rows *rows)
{
	if (rows->results->n_rows)
		print_line(
			rows->screen.out,
			"Beneath each function are its callers, with its calls and times by that path.");
	else if (field_number(rows->results->session, "timed_calls"))
		print_line(rows->screen.out, "The call tree has no call of '%s'.", rows->callers);
	else
		return true;
	return rows->results->n_rows;
}

static int print_rows(struct rows *rows, bool tree)
{
	int r;

	print_heading(rows->screen.out, rows->results->session);
	if (rows->callers && !introduce_callers(rows))
		return 0;
	if (explain_empty(rows->results, tree, rows->screen.out))
		return 0;
	r = name_rows(rows);
	if (r >= 0 && rows->histogram)
		r = print_histograms(rows);
	else if (r >= 0 && rows->by)
		r = print_split(rows);
	else if (r >= 0)
		r = tree ? print_tree(rows) : print_flat(rows);
	if (r >= 0)
		print_footer(rows, tree);
	if (r >= 0 && !tree && !rows->by && !rows->histogram)
		r = print_values(rows);
	strings_clear(&rows->names);
	strings_clear(&rows->reasons);
	return r;
}

void view_caveats(const json_object *session)
{
	print_caveats(stderr, "xtracectl: ", session, false);
}

int view_show(const struct arguments *arguments, int fd, FILE *out, struct error *error)
{
	CLEANUP(results_clear) struct results results = {};
	struct rows rows = { .results = &results, .top = arguments->top, .by = arguments->by };
	int r;

	if (arguments->json) {
		r = copy_stream(fd, fileno(out), UINT64_MAX);
		return r < 0 ? error_errno(error, r, "cannot write the report") : 0;
	}
	r = results_load(&results, fd, error);
	if (r < 0)
		return r;
	rows.callers = arguments->callers;
	rows.histogram = arguments->histogram;
	rows.screen = out == stdout ? screen_paged(!arguments->no_pager) : screen_of(out);
	if (rows.top == TOP_DEFAULT && !arguments->slow)
		rows.top = rows.screen.is_terminal && !arguments->tree ? TOP_ON_TERMINAL : TOP_ALL;
	if ((arguments->slow ? print_slow(&rows) : print_rows(&rows, arguments->tree)) < 0)
		return error_memory(error);
	/* On a terminal they stay with the table, where a pager would not hide them. */
	if (rows.screen.is_terminal) {
		print_caveats(out, "", results.session, false);
	} else {
		fflush(out);
		view_caveats(results.session);
	}
	return 0;
}
