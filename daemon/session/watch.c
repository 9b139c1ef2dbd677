// SPDX-License-Identifier: GPL-2.0
#include "session/watch.h"

#include <string.h>

#include "base/progress.h"
#include "engine/forecast.h"
#include "engine/reader.h"
#include "session/bind.h"
#include "session/safety.h"

/* How many functions get a note of their own for one reason. */
#define NAMED_MAX 5U

struct watch *watch_new(struct tracee *tracee, struct spec *spec, struct results *results)
{
	struct watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return NULL;
	*watch = (struct watch){ .tracee = tracee, .spec = spec, .results = results };
	reader_lock();
	watch->listener.feed = spec->count_only ? NULL : feed_new(results->profile);
	if (tracee->process)
		watch->owner = profile_owner(results->profile, (uint32_t)tracee->process->pid);
	if (tracee->process && watch->listener.feed)
		feed_own(watch->listener.feed, watch->owner);
	LIST_INSERT_HEAD(&tracee->listeners, &watch->listener, link);
	reader_unlock();
	if (spec->count_only || watch->listener.feed)
		return watch;
	watch_free(watch);
	return NULL;
}

void watch_free(struct watch *watch)
{
	reader_lock();
	LIST_REMOVE(&watch->listener, link);
	if (watch->listener.feed)
		feed_free(watch->listener.feed);
	reader_unlock();
	for (size_t i = 0; i < watch->holds.count; i++)
		shared_probe_move(watch->holds.items[i].shared, watch->holds.items[i].level,
				  PROBE_OFF, watch->holds.items[i].treatment.captures);
	free(watch->targets.items);
	free(watch->holds.items);
	free(watch->omissions.items);
	free(watch);
}

static void set_level(struct hold *hold, enum probe_level level)
{
	shared_probe_move(hold->shared, hold->level, level, hold->treatment.captures);
	hold->level = level;
}

/* The probes of the holds from @first on, for an engine. */
static struct probe **list_probes(const struct watch *watch, size_t first)
{
	struct probe **probes = calloc(watch->holds.count - first + 1, sizeof(struct probe *));

	for (size_t i = first; probes && i < watch->holds.count; i++)
		probes[i - first] = &watch->holds.items[i].shared->probe;
	return probes;
}

static uint64_t *read_counts(const struct watch *watch, size_t first)
{
	struct attachment *attachment = watch->tracee->attachment;
	const size_t count = watch->holds.count - first;
	CLEANUP(free) struct probe **probes = list_probes(watch, first);
	CLEANUP(free) uint64_t *calls = calloc(count + 1, sizeof(*calls));

	if (!probes || !calls ||
	    (count && attachment->engine->count(attachment, probes, count, calls) < 0))
		return NULL;
	return TAKE_PTR(calls);
}

static int arm(const struct watch *watch, size_t first, struct error *error)
{
	struct attachment *attachment = watch->tracee->attachment;
	CLEANUP(free) struct probe **probes = list_probes(watch, first);
	size_t count = 0;
	int r;

	if (!probes)
		return error_memory(error);
	for (size_t i = 0; !watch->spec->dry_run && i < watch->holds.count - first; i++)
		if (!probe_is_settled(probes[i]))
			probes[count++] = probes[i];
	if (count)
		progress_step("%s %zu functions",
			      probes[0]->wanted ? "attaching to" : "detaching from", count);
	r = count ? attachment->engine->arm(attachment, probes, count, error) : 0;
	watch->results->base->pause_ns = MAX(watch->results->base->pause_ns, attachment->pause_ns);
	return r;
}

/* In the kernel there is no choice: only sleds mark exits, and only ftrace sees returns. */
static enum exit_style exits_of(const struct watch *watch, const struct function *function)
{
	if (!watch->tracee->kernel)
		return watch->spec->exits;
	return function->origin == ORIGIN_XRAY ? EXITS_SITE : EXITS_RETURN;
}

static const char *why_untimable(const struct watch *watch, const struct function *function)
{
	if (watch->tracee->kernel)
		return function->untimable;
	/* Inlined code has no return address for a probe to swap. */
	return watch->spec->exits == EXITS_RETURN && !function->inlined ? NULL :
									  function->untimable;
}

static int add_hold(struct watch *watch, struct loaded *file, const struct function *function)
{
	const bool timed = !watch->spec->count_only && !why_untimable(watch, function);
	struct hold hold = { .shared = loaded_probe(watch->tracee, file, function), .file = file };

	if (!hold.shared || ARRAY_RESERVE(&watch->holds, watch->holds.count + 1) < 0)
		return -ENOMEM;
	/* The first session to time a function settles how its exits are seen. */
	if (timed && hold.shared->probe.wanted != PROBE_TIME)
		hold.shared->probe.exits = exits_of(watch, function);
	hold.treatment.captures = watch->spec->call_sites ? CAPTURE_BIT(CAPTURE_CALLER) : 0;
	set_level(&hold, timed ? PROBE_TIME : PROBE_COUNT);
	watch->holds.items[watch->holds.count++] = hold;
	return 0;
}

int watch_select(const struct watch *watch, const struct loaded *file, struct target *target,
		 struct selection *selection, struct error *error)
{
	const struct selector selector = { &target->patterns, &watch->spec->excludes,
					   &watch->spec->debug_dirs };
	CLEANUP(strings_clear) struct strings notes = {};
	const int r = image_select(file->image, watch->tracee->process, &selector, selection,
				   target->matched, &notes, error);

	for (size_t i = 0; i < notes.count; i++)
		results_note(watch->results, "%s", notes.items[i]);
	return r;
}

static bool is_objected_to(const struct watch *watch, const struct function *function)
{
	const struct engine *engine = watch->tracee->attachment->engine;
	const bool timed = !watch->spec->count_only && !function->untimable;

	return engine->objection && !function->uncountable &&
	       engine->objection(function, timed ? PROBE_TIME : PROBE_COUNT);
}

/* @taken holds, by function, the index of its hold plus 2; or 1 if it is left out. */
static int take(struct watch *watch, struct loaded *file, const struct function *function,
		struct map *taken)
{
	const struct engine *engine = watch->tracee->attachment->engine;
	const char *refusal = engine->patches_code ? forecast_patch(engine, function, PROBE_COUNT) :
						     function->uncountable;
	const struct omission omission = { file->image, function, refusal };

	if (map_get(taken, (uintptr_t)function))
		return 0;
	watch->objections += is_objected_to(watch, function);
	return (refusal ? ARRAY_PUSH(&watch->omissions, omission) : add_hold(watch, file, function)) ?:
		       map_put(taken, (uintptr_t)function,
			       (void *)(refusal ? 1 : watch->holds.count + 1));
}

static int hold_selected(struct watch *watch, struct loaded *file, struct target *target,
			 struct map *taken, struct error *error)
{
	CLEANUP(array_free) struct selection selection = {};
	int r = watch_select(watch, file, target, &selection, error);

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

	set_level(hold, PROBE_COUNT);
	treatment_add(&hold->treatment, treatment);
	set_level(hold, level);
}

static int hold_focus(struct watch *watch, struct loaded *file, struct focus *focus,
		      struct map *taken, struct error *error)
{
	const struct selector selector = { &focus->pattern, &watch->spec->excludes,
					   &watch->spec->debug_dirs };
	CLEANUP(array_free) struct selection selection = {};
	CLEANUP(strings_clear) struct strings notes = {};
	const int r = image_select(file->image, watch->tracee->process, &selector, &selection,
				   &focus->matched, &notes, error);

	for (size_t i = 0; r == 0 && i < selection.count; i++) {
		uintptr_t place;

		if (take(watch, file, selection.items[i], taken) < 0)
			return error_memory(error);
		place = (uintptr_t)map_get(taken, (uintptr_t)selection.items[i]);
		if (place > 1)
			treat(&watch->holds.items[place - 2], &focus->treatment);
	}
	return r;
}

static int hold_file(struct watch *watch, struct loaded *file, struct error *error)
{
	CLEANUP(map_clear) struct map taken = {};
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

/* Everything that must be in place before the first event: numbers, rows, bindings, baselines. */
static int prepare(struct watch *watch, size_t first, struct error *error)
{
	struct attachment *attachment = watch->tracee->attachment;
	CLEANUP(free) struct probe **probes = list_probes(watch, first);
	CLEANUP(free) uint64_t *calls = NULL;
	int r;

	if (!probes)
		return error_memory(error);
	r = attachment->engine->number(attachment, probes, watch->holds.count - first, error);
	if (r < 0)
		return r;
	calls = read_counts(watch, first);
	r = calls ? 0 : -ENOMEM;
	for (size_t i = 0; r == 0 && i < watch->holds.count - first; i++) {
		struct hold *hold = &watch->holds.items[first + i];

		hold->baseline = calls[i];
		r = results_row(watch->results, probes[i]->image, probes[i]->function, &hold->row);
	}
	/* A shared probe's unread events are of calls that the baselines leave out. */
	if (watch->listener.feed && watch->holds.count > first)
		attachment->engine->flush(attachment);
	return r < 0 || bind_holds(watch) < 0 ? error_memory(error) : 0;
}

static void mark_untimed(struct watch *watch, const struct hold *hold, const char *reason)
{
	struct snapshot_function *row = &watch->results->base->functions.items[hold->row];

	if (reason && !row->untimed && !watch->spec->count_only)
		row->untimed = strdup(reason);
}

/* Why the engine has not given @hold its level, or in a dry run would not; NULL if it has. */
static const char *refusal_of(const struct watch *watch, const struct hold *hold)
{
	const struct probe *probe = &hold->shared->probe;

	if (probe->level >= hold->level)
		return NULL;
	if (watch->spec->dry_run)
		return forecast_refusal(watch->tracee->attachment, probe);
	return probe->refusal ?: "the engine refused it";
}

/* Ask for one level less wherever the engine has refused. Returns whether it had. */
static bool step_down(struct watch *watch, size_t first)
{
	bool refused = false;

	for (size_t i = first; i < watch->holds.count; i++) {
		struct hold *hold = &watch->holds.items[i];
		const struct probe *probe = &hold->shared->probe;
		const char *reason = refusal_of(watch, hold);

		if (!reason)
			continue;
		refused = true;
		set_level(hold, hold->level - 1);
		if (hold->level == PROBE_COUNT)
			mark_untimed(watch, hold, reason);
		else
			results_skip(watch->results, probe->image, probe->function, reason);
	}
	return refused;
}

static void drop_holds(struct watch *watch, size_t first)
{
	while (watch->holds.count > first)
		set_level(&watch->holds.items[--watch->holds.count], PROBE_OFF);
}

static const char *name_values(uint8_t captures)
{
	if (!(captures & CAPTURE_BIT(CAPTURE_RESULT)))
		return "arguments";
	return captures & (CAPTURE_BIT(CAPTURE_ARGUMENTS) - 1) ? "arguments and results" :
								 "results";
}

/* The results would otherwise look as if there had been nothing to capture. */
static void note_uncaptured(struct watch *watch, size_t first)
{
	const uint8_t caller = CAPTURE_BIT(CAPTURE_CALLER);
	size_t no_values = 0, no_callers = 0;

	for (size_t i = first; !watch->spec->dry_run && i < watch->holds.count; i++) {
		const struct hold *hold = &watch->holds.items[i];
		const struct probe *probe = &hold->shared->probe;
		const bool timed = hold->level == PROBE_TIME;
		const uint8_t missing = hold->treatment.captures & ~(timed ? probe->captures : 0);
		const char *name = watch->results->base->functions.items[hold->row].label.name;

		if ((missing & ~caller) && ++no_values <= NAMED_MAX)
			results_note(watch->results, "the %s of %s cannot be captured, since %s",
				     name_values(missing), name,
				     timed ? "the engine cannot do that there" : "it is not timed");
		if (timed && (missing & caller) && ++no_callers <= NAMED_MAX)
			results_note(watch->results,
				     "the engine cannot tell the call sites of %s apart", name);
	}
	if (no_values > NAMED_MAX)
		results_note(watch->results, "the values of %zu more functions cannot be captured",
			     no_values - NAMED_MAX);
	if (no_callers > NAMED_MAX)
		results_note(watch->results,
			     "the engine cannot tell the call sites of %zu more functions apart",
			     no_callers - NAMED_MAX);
}

static void account(struct watch *watch, size_t first, bool late)
{
	struct snapshot *base = watch->results->base;

	for (size_t i = first; i < watch->holds.count; i++) {
		const struct hold *hold = &watch->holds.items[i];
		const struct probe *probe = &hold->shared->probe;
		const bool off = (watch->spec->dry_run ? hold->level : probe->level) == PROBE_OFF;

		if (watch->tracee->kernel)
			results_note_attempt(watch->results, hold->row, !off);
		if (late || off)
			base->functions.items[hold->row].exact = false;
		if (off)
			continue;
		watch->has_probed = watch->tracee->committed = true;
		mark_untimed(watch, hold, why_untimable(watch, probe->function));
		base->sites += hold->level == PROBE_TIME && probe->exits == EXITS_SITE ?
				       probe->function->n_sites :
				       1;
	}
	if (watch->has_probed)
		results_note_engine(watch->results, watch->tracee->attachment, watch->reason);
}

static void credit(const struct watch *watch, uint32_t row, uint64_t calls,
		   struct snapshot *snapshot)
{
	const struct results *results = watch->results;

	snapshot->functions.items[row].calls += calls;
	if (!watch->tracee->process)
		return;
	reader_lock();
	profile_count(results->profile, watch->owner, row, calls,
		      snapshot == results->base ? NULL : snapshot);
	reader_unlock();
}

static int add_calls(const struct watch *watch, size_t first, struct snapshot *snapshot)
{
	CLEANUP(free) uint64_t *calls = read_counts(watch, first);

	if (!calls)
		return -ENOMEM;
	for (size_t i = first; i < watch->holds.count; i++) {
		const struct hold *hold = &watch->holds.items[i];
		struct snapshot_function *row = &snapshot->functions.items[hold->row];
		const int64_t made = (int64_t)(calls[i - first] - hold->baseline);

		/* A loop back to the entry is taken off just before it is added again. */
		if (hold->level != PROBE_OFF && made > 0)
			credit(watch, hold->row, (uint64_t)made, snapshot);
		if (hold->shared->probe.missed)
			row->exact = false;
	}
	return 0;
}

/* Let go of the holds from @first on, and move their counts to the results. */
static int release(struct watch *watch, size_t first, struct error *error)
{
	struct attachment *attachment = watch->tracee->attachment;
	struct snapshot *base = watch->results->base;
	struct hold *holds = watch->holds.items;
	int r;

	for (size_t i = first; i < watch->holds.count; i++)
		shared_probe_move(holds[i].shared, holds[i].level, PROBE_OFF,
				  holds[i].treatment.captures);
	r = arm(watch, first, error);
	for (size_t i = first; i < watch->holds.count; i++)
		shared_probe_move(holds[i].shared, PROBE_OFF, holds[i].level,
				  holds[i].treatment.captures);
	if (r < 0)
		return r;

	/* Timings end before counts do, so that no call is timed and not counted. */
	attachment->engine->flush(attachment);
	reader_lock();
	for (size_t i = first; watch->listener.feed && i < watch->holds.count; i++)
		feed_unbind(watch->listener.feed, holds[i].shared->probe.number);
	reader_unlock();
	if (add_calls(watch, first, base) < 0)
		for (size_t i = first; i < watch->holds.count; i++)
			base->functions.items[holds[i].row].exact = false;
	drop_holds(watch, first);
	return 0;
}

static int release_gone(struct watch *watch, struct error *error)
{
	struct hold *holds = watch->holds.items;
	size_t kept = 0;

	/* Those that stay keep their order. */
	for (size_t i = 0; i < watch->holds.count; i++) {
		const struct hold hold = holds[i];

		if (hold.file->gone)
			continue;
		holds[i] = holds[kept];
		holds[kept++] = hold;
	}
	if (kept == watch->holds.count)
		return 0;
	for (size_t i = kept; i < watch->holds.count; i++)
		results_note_unload(watch->results, holds[i].file->image->path);
	return release(watch, kept, error) ?: (bind_holds(watch) < 0 ? error_memory(error) : 0);
}

/* A library that comes back to its old address looks unchanged, but has lost its patches. */
static void find_reloads(const struct watch *watch)
{
	struct attachment *attachment = watch->tracee->attachment;
	const struct loaded *last = NULL;

	for (size_t i = 0; attachment->engine->patches_code && i < watch->holds.count; i++) {
		const struct hold *hold = &watch->holds.items[i];
		struct probe *probe = &hold->shared->probe;
		uint64_t calls;

		if (hold->file == last || probe->image->is_program || probe->level == PROBE_OFF)
			continue;
		last = hold->file;
		attachment->engine->count(attachment, &probe, 1, &calls);
		hold->file->reloaded |= probe->missed;
	}
}

/* Every watch lets go of a file at once, since its probes' numbers will serve another. */
static int refresh(const struct watch *watch, struct error *error)
{
	struct listener *listener;
	int r;

	find_reloads(watch);
	r = tracee_scan(watch->tracee, error);
	LIST_FOREACH(listener, &watch->tracee->listeners, link)
		r = r ?: release_gone(CONTAINER_OF(listener, struct watch, listener), error);
	if (r == 0)
		tracee_prune(watch->tracee);
	return r;
}

/* A library in which every probe was refused may have been away just then. */
static void retry_refused_libraries(const struct tracee *tracee)
{
	for (size_t i = 0; i < tracee->files.count; i++) {
		struct loaded *file = tracee->files.items[i];
		bool refused = file->probes.count && !file->image->is_program;

		MAP_FOREACH(entry, &file->probes) {
			const struct probe *probe =
				&((const struct shared_probe *)entry->value)->probe;

			refused = refused && probe->level == PROBE_OFF &&
				  (probe->refusal || probe->wanted);
		}
		file->reloaded |= refused;
	}
}

static int hold_new_files(struct watch *watch, struct error *error)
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

/* All that comes before arming the holds from @first on. */
static int get_ready(struct watch *watch, size_t first, struct error *error)
{
	const struct tracee *tracee = watch->tracee;
	const struct engine *engine = tracee->attachment->engine;
	const int r = safety_check(tracee, watch->spec, watch->results, error) ?:
			      prepare(watch, first, error);

	if (r == 0 && watch->spec->dry_run && engine->check_pause)
		return engine->check_pause(tracee->process, error);
	return r;
}

static void list_omissions(struct watch *watch)
{
	for (size_t i = 0; i < watch->omissions.count; i++) {
		const struct omission *omission = &watch->omissions.items[i];

		if (results_skip(watch->results, omission->image, omission->function,
				 omission->reason) < 0)
			watch->results->incomplete = true;
	}
	watch->omissions.count = 0;
}

/* Make do with what the first arming, which returned @r, has achieved. */
static int conclude(struct watch *watch, size_t first, bool late, int r, struct error *error)
{
	const struct tracee *tracee = watch->tracee;

	list_omissions(watch);
	while (r == 0 && step_down(watch, first))
		r = bind_holds(watch) < 0 ? error_memory(error) : arm(watch, first, error);
	account(watch, first, late);
	note_uncaptured(watch, first);
	if (late && tracee->process && !tracee->process->held)
		retry_refused_libraries(tracee);
	return r;
}

int watch_cover(struct watch *watch, bool late, struct error *error)
{
	int r = refresh(watch, error);
	const size_t first = watch->holds.count;

	r = r ?: hold_new_files(watch, error);
	list_omissions(watch);
	if (r == 0 && watch->holds.count == first)
		return 0;
	r = r ?: get_ready(watch, first, error);
	if (r < 0) {
		drop_holds(watch, first);
		return r;
	}
	return conclude(watch, first, late, arm(watch, first, error), error);
}

static bool has_armed(const struct watch *watch)
{
	for (size_t i = 0; i < watch->holds.count; i++)
		if (watch->holds.items[i].shared->probe.level != PROBE_OFF)
			return true;
	return false;
}

int watch_try_cover(struct watch *watch, bool late, struct error *error)
{
	const uint64_t covered = watch->covered;
	int r = hold_new_files(watch, error);

	if (r == 0 && !watch->holds.count) {
		list_omissions(watch);
		return 0;
	}
	r = r ?: get_ready(watch, 0, error) ?: arm(watch, 0, error);
	if (has_armed(watch) || (r == 0 && watch->spec->dry_run))
		return conclude(watch, 0, late, r, error);
	if (r == 0)
		r = error_set(error, -ENOTSUP, "try another engine", "'%s' cannot be patched: %s",
			      watch->holds.items[0].shared->probe.function->name,
			      refusal_of(watch, &watch->holds.items[0]));
	drop_holds(watch, 0);
	watch->omissions.count = 0;
	watch->covered = covered;
	return r;
}

void watch_doubt(const struct watch *watch)
{
	for (size_t i = 0; i < watch->holds.count; i++)
		watch->results->base->functions.items[watch->holds.items[i].row].exact = false;
}

bool watch_holds_libraries(const struct watch *watch)
{
	for (size_t i = 0; i < watch->holds.count; i++)
		if (!watch->holds.items[i].file->image->is_program)
			return true;
	return false;
}

int watch_add_calls(const struct watch *watch, struct snapshot *snapshot)
{
	return add_calls(watch, 0, snapshot);
}

int watch_release(struct watch *watch, struct error *error)
{
	return release(watch, 0, error);
}
