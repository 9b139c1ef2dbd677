// SPDX-License-Identifier: GPL-2.0
#include "session/pick.h"

#include "engine/forecast.h"
#include "session/holds.h"

/* In the kernel there is no choice: only sleds mark exits, and only ftrace sees returns. */
static enum exit_style exits_of(const struct watch *watch, const struct function *function)
{
	if (!watch->tracee->kernel)
		return watch->spec->exits;
	return function->origin == ORIGIN_XRAY ? EXITS_SITE : EXITS_RETURN;
}

const char *pick_why_untimable(const struct watch *watch, const struct function *function)
{
	if (watch->tracee->kernel)
		return function->untimable;
	/* Inlined code has no return address for a probe to swap. */
	return watch->spec->exits == EXITS_RETURN && !function->inlined ? NULL :
									  function->untimable;
}

static int add_hold(struct watch *watch, struct loaded *file, const struct function *function)
{
	const bool timed = !watch->spec->count_only && !pick_why_untimable(watch, function);
	struct hold hold = { .shared = loaded_probe(watch->tracee, file, function), .file = file };

	if (!hold.shared || ARRAY_RESERVE(&watch->holds, watch->holds.count + 1) < 0)
		return -ENOMEM;
	/* The first session to time a function settles how its exits are seen. */
	if (timed && hold.shared->probe.wanted != PROBE_TIME)
		hold.shared->probe.exits = exits_of(watch, function);
	hold.treatment.captures = watch->spec->call_sites ? CAPTURE_BIT(CAPTURE_CALLER) : 0;
	hold_set_level(&hold, timed ? PROBE_TIME : PROBE_COUNT);
	watch->holds.items[watch->holds.count++] = hold;
	return 0;
}

static int select_functions(const struct watch *watch, const struct loaded *file,
			    const struct strings *patterns, bool *matched,
			    struct selection *selection, struct error *error)
{
	const struct selector selector = { patterns, &watch->spec->excludes,
					   &watch->spec->debug_dirs };
	CLEANUP(strings_clear) struct strings notes = {};
	const int r = image_select(file->image, watch->tracee->process, &selector, selection,
				   matched, &notes, error);

	for (size_t i = 0; i < notes.count; i++)
		results_note(watch->results, "%s", notes.items[i]);
	return r;
}

int pick_functions(const struct watch *watch, const struct loaded *file, struct target *target,
		   struct selection *selection, struct error *error)
{
	return select_functions(watch, file, &target->patterns, target->matched, selection, error);
}

static bool is_objected_to(const struct watch *watch, const struct function *function)
{
	const struct engine *engine = watch->tracee->attachment->engine;
	const bool timed = !watch->spec->count_only && !function->untimable;

	return engine->objection && !function->uncountable &&
	       engine->objection(function, timed ? PROBE_TIME : PROBE_COUNT);
}

/* What has become of the functions of one file, by struct function. */
struct taken {
	struct map held; /* the index of its hold + 1 */
	struct map omitted;
};

static void taken_clear(struct taken *taken)
{
	map_clear(&taken->held);
	map_clear(&taken->omitted);
}
#define taken_clearp taken_clear

static int take(struct watch *watch, struct loaded *file, const struct function *function,
		struct taken *taken)
{
	const struct engine *engine = watch->tracee->attachment->engine;
	const char *refusal = engine->patches_code ? forecast_patch(engine, function, PROBE_COUNT) :
						     function->uncountable;
	const struct omission omission = { file->image, function, refusal };
	const uint64_t key = (uintptr_t)function;

	if (map_get(&taken->held, key) || map_get(&taken->omitted, key))
		return 0;
	watch->objections += is_objected_to(watch, function);
	if (refusal)
		return ARRAY_PUSH(&watch->omissions, omission) ?:
								 map_put(&taken->omitted, key, file);
	return add_hold(watch, file, function) ?:
		       map_put(&taken->held, key, (void *)watch->holds.count);
}

static int hold_selected(struct watch *watch, struct loaded *file, struct target *target,
			 struct taken *taken, struct error *error)
{
	CLEANUP(array_free) struct selection selection = {};
	int r = pick_functions(watch, file, target, &selection, error);

	if (r < 0)
		return r;
	for (size_t i = 0; r == 0 && i < selection.count; i++) {
		target->traced = target->traced || !selection.items[i]->uncountable;
		r = take(watch, file, selection.items[i], taken);
	}
	return r < 0 ? error_memory(error) : 0;
}

static void treat(struct hold *hold, const struct treatment *treatment)
{
	const enum probe_level level = hold->level;

	hold_set_level(hold, PROBE_COUNT);
	treatment_add(&hold->treatment, treatment);
	hold_set_level(hold, level);
}

static int hold_focus(struct watch *watch, struct loaded *file, struct focus *focus,
		      struct taken *taken, struct error *error)
{
	CLEANUP(array_free) struct selection selection = {};
	const int r =
		select_functions(watch, file, &focus->pattern, &focus->matched, &selection, error);

	for (size_t i = 0; r == 0 && i < selection.count; i++) {
		uintptr_t place;

		if (take(watch, file, selection.items[i], taken) < 0)
			return error_memory(error);
		place = (uintptr_t)map_get(&taken->held, (uintptr_t)selection.items[i]);
		if (place)
			treat(&watch->holds.items[place - 1], &focus->treatment);
	}
	return r;
}

static int hold_file(struct watch *watch, struct loaded *file, struct error *error)
{
	CLEANUP(taken_clear) struct taken taken = {};
	struct focuses *focuses = &watch->spec->focuses;
	bool covered = false;
	int r = 0;

	if (file->error)
		results_note(watch->results, "%s, so it is not traced", file->error->cause);
	if (file->gone || !file->image)
		return 0;
	for (size_t i = 0; r == 0 && i < watch->targets.count; i++) {
		if (!target_covers(watch->targets.items[i], file))
			continue;
		covered = true;
		r = hold_selected(watch, file, watch->targets.items[i], &taken, error);
	}
	for (size_t i = 0; covered && r == 0 && i < focuses->list.count; i++)
		r = hold_focus(watch, file, &focuses->list.items[i], &taken, error);
	return r;
}

int pick_from_new_files(struct watch *watch, struct error *error)
{
	const struct tracee *tracee = watch->tracee;
	int r = 0;

	for (size_t i = 0; r == 0 && i < tracee->files.count; i++) {
		struct loaded *file = tracee->files.items[i];

		if (file->serial > watch->covered)
			r = hold_file(watch, file, error);
		watch->covered = MAX(watch->covered, file->serial);
	}
	return r;
}
