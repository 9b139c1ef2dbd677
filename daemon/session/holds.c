// SPDX-License-Identifier: GPL-2.0
#include "session/holds.h"

#include "base/progress.h"
#include "engine/reader.h"
#include "session/bind.h"

static void move(const struct hold *hold, enum probe_level from, enum probe_level to)
{
	shared_probe_move(hold->shared, from, to, hold->treatment.captures);
}

void hold_set_level(struct hold *hold, enum probe_level level)
{
	move(hold, hold->level, level);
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

int holds_arm(const struct watch *watch, size_t first, struct error *error)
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

int holds_prepare(struct watch *watch, size_t first, struct error *error)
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

void holds_drop(struct watch *watch, size_t first)
{
	while (watch->holds.count > first)
		hold_set_level(&watch->holds.items[--watch->holds.count], PROBE_OFF);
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

int holds_add_calls(const struct watch *watch, size_t first, struct snapshot *snapshot)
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

int holds_release(struct watch *watch, size_t first, struct error *error)
{
	struct attachment *attachment = watch->tracee->attachment;
	struct snapshot *base = watch->results->base;
	struct hold *holds = watch->holds.items;
	int r;

	for (size_t i = first; i < watch->holds.count; i++)
		move(&holds[i], holds[i].level, PROBE_OFF);
	r = holds_arm(watch, first, error);
	for (size_t i = first; i < watch->holds.count; i++)
		move(&holds[i], PROBE_OFF, holds[i].level);
	if (r < 0)
		return r;

	/* Timings end before counts do, so that no call is timed and not counted. */
	attachment->engine->flush(attachment);
	reader_lock();
	for (size_t i = first; watch->listener.feed && i < watch->holds.count; i++)
		feed_unbind(watch->listener.feed, holds[i].shared->probe.number);
	reader_unlock();
	if (holds_add_calls(watch, first, base) < 0)
		for (size_t i = first; i < watch->holds.count; i++)
			base->functions.items[holds[i].row].exact = false;
	holds_drop(watch, first);
	return 0;
}
