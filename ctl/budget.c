// SPDX-License-Identifier: GPL-2.0
#include "budget.h"

#include <string.h>

#include "groups.h"
#include "results.h"

#define PPM_PER_PERCENT 10000.0
#define NAMES_LISTED 40U

/* Of the target's CPU time, or of one core if that is more. */
static double percent_of_target(const json_object *session, const char *key)
{
	const uint64_t basis =
		MAX(field_number(session, "target_cpu_ns"), field_number(session, "duration_ns"));

	return 100 * (double)field_number(session, key) / (double)MAX(basis, 1);
}

void print_budget(FILE *out, const json_object *session)
{
	const uint64_t budget = field_number(session, "budget_ppm");
	const bool of_target =
		field_number(session, "target_cpu_ns") > field_number(session, "duration_ns");

	if (budget)
		print_line(out, "     Budget: %g%%", (double)budget / PPM_PER_PERCENT);
	else
		print_line(out, "     Budget: off");
	if (field_number(session, "cost_ns"))
		print_line(out, "   Overhead: about %s of CPU time, %.2f%% of %s",
			   format_duration(field_number(session, "cost_ns")).text,
			   percent_of_target(session, "cost_ns"),
			   of_target ? "the target's" : "one core");
	if (field_number(session, "residual_ns"))
		print_line(out,
			   "   Residual: %.2f%% more, at sites that only a pause could unpatch",
			   percent_of_target(session, "residual_ns"));
}

static const char *describe(const json_object *function)
{
	const char *now = field_text(function, "pace_now");
	const bool sampled = strcmp(field_text(function, "pace"), "sampled") == 0;

	if (strcmp(now, "full") == 0)
		return sampled ? "back up, after a time with estimated counts" :
				 "back up, after a time timed in windows";
	if (strcmp(now, "counted") == 0 && sampled)
		return "timed in windows, after a time with estimated counts";
	return sampled ? "armed in windows, with estimated counts" :
			 "counted, and timed in windows";
}

void print_stepped_down(FILE *out, const json_object *session)
{
	CLEANUP(groups_clear) struct groups groups = {};

	for (size_t i = 0; i < field_count(session, "stepped_down"); i++) {
		const json_object *function = field_item(session, "stepped_down", i);

		groups_add(&groups, "stepped down", describe(function),
			   field_text(function, "name"));
	}
	for (size_t i = 0; i < groups.list.count; i++) {
		const struct strings *names = &groups.list.items[i].names;

		print_line(out, "%s (%zu):", groups.list.items[i].heading, names->count);
		for (size_t j = 0; j < MIN(names->count, NAMES_LISTED); j++)
			print_line(out, "  %s", names->items[j]);
		if (names->count > NAMES_LISTED)
			print_line(out, "  and %zu more, which --json lists",
				   names->count - NAMES_LISTED);
	}
}
