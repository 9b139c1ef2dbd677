// SPDX-License-Identifier: GPL-2.0
#include "dry-run.h"

#include <inttypes.h>

#include "groups.h"
#include "output.h"
#include "results.h"

static int group_functions(struct groups *groups, const json_object *plan)
{
	const char *verb = field_flag(plan, "count_only") ? "Would count" : "Would time";
	int r = 0;

	for (size_t i = 0; r == 0 && i < field_count(plan, "functions"); i++) {
		const json_object *function = field_item(plan, "functions", i);
		const char *name = field_text(function, "name"),
			   *why = field_text(function, "untimed");

		r = *why ? groups_add(groups, "Would only count", why, name) :
			   groups_add(groups, verb, field_text(function, "object"), name);
	}
	for (size_t i = 0; r == 0 && i < field_count(plan, "skipped"); i++) {
		const json_object *function = field_item(plan, "skipped", i);

		r = groups_add(groups, "Would skip", field_text(function, "reason"),
			       field_text(function, "name"));
	}
	return r;
}

static void print_summary(FILE *out, const json_object *plan)
{
	const char *way_in = field_text(plan, "way_in");

	print_line(out, "    Session: %s (a dry run: nothing was attached)",
		   field_text(plan, "name"));
	print_line(out, "     Engine: %s%s%s%s", field_text(plan, "engine"), *way_in ? " (" : "",
		   way_in, *way_in ? ")" : "");
	print_line(out, "        Why: %s", field_text(plan, "engine_reason"));
	fputs(field_count(plan, "pids") ? "  Processes:" : "  Processes: none by pid", out);
	for (size_t i = 0; i < field_count(plan, "pids"); i++)
		fprintf(out, " %d", json_object_get_int(field_item(plan, "pids", i)));
	fputc('\n', out);
	print_line(out, "  Functions: %zu, and %zu skipped", field_count(plan, "functions"),
		   field_count(plan, "skipped"));
	print_line(out, "      Sites: %" PRIu64, field_number(plan, "sites"));
	for (size_t i = 0; i < field_count(plan, "notes"); i++)
		print_line(out, "       Note: %s",
			   json_object_get_string(field_item(plan, "notes", i)) ?: "");
}

int dry_run(struct client *client, const struct arguments *arguments, struct error *error)
{
	CLEANUP(results_clear) struct results results = {};
	CLEANUP(groups_clear) struct groups groups = {};
	CLEANUP(close) int fd = -1;
	struct screen screen;
	int r = client_rehearse(client, arguments, &fd, error);

	if (r < 0)
		return r;
	if (arguments->json) {
		r = copy_stream(fd, STDOUT_FILENO, UINT64_MAX);
		return r < 0 ? error_errno(error, r, "cannot write to standard output") : 0;
	}
	r = results_load(&results, fd, error);
	if (r < 0)
		return r;
	if (group_functions(&groups, results.session) < 0)
		return error_memory(error);
	screen = screen_paged(!arguments->no_pager);
	print_summary(screen.out, results.session);
	groups_print(&groups, &screen);
	return 0;
}
