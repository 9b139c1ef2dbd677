// SPDX-License-Identifier: GPL-2.0
#include "session/fitness.h"

#include "engine/forecast.h"
#include "engine/uprobe.h"
#include "session/pick.h"

/* A profile in which many functions have no time is not what was asked for. */
#define SERVED_PER_SHORTFALL_MIN 9

struct shortfall {
	const struct function *function;
	enum probe_level level; /* that the other way reaches */
	const char *reason;	/* NULL if the module reaches it too */
};

/* The functions with compiler-made sites, where a request has named none. */
struct tally {
	size_t served;
	size_t short_count;
	struct shortfall first;
};

/* The other way is ptrace if the direct engine was asked for, and uprobes otherwise. */
static struct shortfall compare(const struct spec *spec, const struct image *image,
				const struct function *function)
{
	struct probe probe = { .image = image,
			       .function = function,
			       .wanted = spec->count_only ? PROBE_COUNT : PROBE_TIME };

	for (; probe.wanted != PROBE_OFF; probe.wanted--) {
		const char *reason = forecast_patch(&engine_direct_module, function, probe.wanted);

		if (!reason || !(spec->engine ? forecast_direct(function, probe.wanted) :
						uprobe_site_refusal(&probe)))
			return (struct shortfall){ function, probe.wanted, reason };
	}
	return (struct shortfall){ function, PROBE_OFF, NULL };
}

static int explain(const struct shortfall *shortfall, struct error *error)
{
	const bool only_counts =
		!forecast_patch(&engine_direct_module, shortfall->function, PROBE_COUNT);

	return error_set(error, -ENOTSUP, "try another engine", "%s '%.120s': %s",
			 only_counts ? "the module could count (--count) but not time" :
				       "the module cannot patch",
			 shortfall->function->name, shortfall->reason);
}

static void add_to_tally(struct tally *tally, const struct shortfall *shortfall)
{
	const enum function_origin origin = shortfall->function->origin;

	if (origin == ORIGIN_NONE || origin == ORIGIN_PLAIN || shortfall->level == PROBE_OFF)
		return;
	if (!shortfall->reason)
		tally->served++;
	else if (!tally->short_count++)
		tally->first = *shortfall;
}

static int check_file(const struct watch *watch, const struct loaded *file, struct target *target,
		      struct tally *tally, struct error *error)
{
	const bool wants_all = watch->spec->engine || target->patterns.count ||
			       !(object_info(file->image->object)->traits & OBJECT_INSTRUMENTED);
	CLEANUP(array_free) struct selection selection = {};
	const int r = pick_functions(watch, file, target, &selection, error);

	for (size_t i = 0; r == 0 && i < selection.count; i++) {
		const struct shortfall shortfall =
			compare(watch->spec, file->image, selection.items[i]);

		if (!wants_all)
			add_to_tally(tally, &shortfall);
		else if (shortfall.reason)
			return explain(&shortfall, error);
	}
	return r;
}

int fitness_check(const struct watch *watch, struct error *error)
{
	const struct tracee *tracee = watch->tracee;
	struct tally tally = {};
	int r = 0;

	for (size_t i = 0; r == 0 && i < tracee->files.count; i++) {
		const struct loaded *file = tracee->files.items[i];

		if (file->gone || !file->image || file->serial <= watch->covered)
			continue;
		for (size_t j = 0; r == 0 && j < watch->targets.count; j++)
			if (target_covers(watch->targets.items[j], file))
				r = check_file(watch, file, watch->targets.items[j], &tally, error);
	}
	if (r == 0 && tally.short_count * SERVED_PER_SHORTFALL_MIN > tally.served)
		return explain(&tally.first, error);
	return r;
}
