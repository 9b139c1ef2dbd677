// SPDX-License-Identifier: GPL-2.0
#include "session/budget/budget.h"

#include "base/log.h"

#define SWAMPED                                                                                  \
	"probes took most of the target's time in some windows, so the estimated counts can be " \
	"far too low"

#define WATCH_FOREACH(watch, tracee)                                                   \
	for (const struct listener *at_ = LIST_FIRST(&(tracee)->listeners);            \
	     at_ && ((watch) = CONTAINER_OF(at_, const struct watch, listener), true); \
	     at_ = LIST_NEXT(at_, link))

static bool has_budget(const struct watch *watch)
{
	return watch->spec->budget_ppm && !watch->spec->dry_run;
}

int budget_prepare(struct watch *watch, struct error *error)
{
	struct tracee *tracee = watch->tracee;
	struct attachment *attachment = tracee->attachment;
	int r = 0;

	if (!has_budget(watch) || !watch->holds.count)
		return 0;
	/*
	 * An engine's first price takes a while, which must not pass with probes armed and
	 * unwatched. The tracee may have changed its engine since the watch was last here.
	 */
	attachment->engine->price(attachment, &watch->holds.items[0].shared->probe);
	if (watch->is_governed)
		return 0;
	if (!tracee->governor)
		r = governor_new(tracee, &tracee->governor, error);
	if (r < 0)
		return r;
	watch->is_governed = true;
	watch->spent_before = governor_spending(tracee->governor);
	return 0;
}

void budget_halt(const struct tracee *tracee)
{
	if (tracee->governor)
		governor_halt(tracee->governor);
}

/* A session without a budget gets all that it has asked for, and pays for that. */
static void set_limits(const struct tracee *tracee)
{
	const struct watch *watch;

	WATCH_FOREACH(watch, tracee)
		for (size_t i = 0; i < watch->holds.count; i++)
			watch->holds.items[i].shared->gauge.limit = PACE_SAMPLED;
	WATCH_FOREACH(watch, tracee) {
		for (size_t i = 0; !watch->spec->budget_ppm && i < watch->holds.count; i++) {
			const struct hold *hold = &watch->holds.items[i];
			struct gauge *gauge = &hold->shared->gauge;

			if (hold->level >= hold->shared->probe.level)
				gauge->limit = PACE_FULL;
			else if (hold->level != PROBE_OFF)
				gauge->limit = MIN(gauge->limit, PACE_COUNTED);
		}
	}
}

static int list_gauges(const struct watch *watch, struct map *seen, struct gauges *gauges)
{
	struct attachment *attachment = watch->tracee->attachment;

	for (size_t i = 0; i < watch->holds.count; i++) {
		struct shared_probe *shared = watch->holds.items[i].shared;
		struct gauge *gauge = &shared->gauge;

		if (shared->probe.level == PROBE_OFF || gauge->limit == PACE_FULL ||
		    map_get(seen, (uintptr_t)gauge))
			continue;
		if (map_put(seen, (uintptr_t)gauge, gauge) < 0 || ARRAY_PUSH(gauges, gauge) < 0)
			return -ENOMEM;
		gauge->probe = &shared->probe;
		gauge->price = attachment->engine->price(attachment, &shared->probe);
		if (gauge->limit == PACE_COUNTED) {
			gauge->price.timed_ns -= gauge->price.counted_ns;
			gauge->price.counted_ns = 0;
		}
	}
	return 0;
}

/* Sessions that share a tracee share the largest of their budgets there. */
void budget_resume(struct tracee *tracee)
{
	CLEANUP(array_free) struct gauges gauges = {};
	CLEANUP(map_clear) struct map seen = {};
	const struct spec *richest = NULL;
	const struct watch *watch;
	bool frugal = true;
	int r = 0;

	if (!tracee->governor)
		return;
	set_limits(tracee);
	WATCH_FOREACH(watch, tracee) {
		frugal &= watch->spec->budget_ppm || watch->spec->count_only;
		if (!watch->is_governed)
			continue;
		r = r ?: list_gauges(watch, &seen, &gauges);
		if (!richest || watch->spec->budget_ppm > richest->budget_ppm)
			richest = watch->spec;
	}
	tracee->attachment->frugal = frugal;
	if (governor_resume(tracee->governor, &gauges, richest, richest ? richest->budget_ppm : 0) <
		    0 ||
	    r < 0)
		log_warning("a budget is not held, for want of memory");
}

void budget_begin_hold(struct hold *hold)
{
	const struct gauge *gauge = &hold->shared->gauge;

	hold->unseen_before = (uint64_t)gauge->unseen.calls;
	for (enum pace pace = 0; pace < PACES; pace++)
		hold->spells_before[pace] = gauge->spells[pace] - (gauge->pace == pace);
}

uint64_t budget_account_hold(const struct hold *hold, struct snapshot_function *row)
{
	const struct gauge *gauge = &hold->shared->gauge;
	/* Another session's timing may have stepped down, which takes nothing from a count. */
	const enum pace first = hold->level == PROBE_TIME ? PACE_COUNTED : PACE_SAMPLED;

	for (enum pace pace = first; pace < PACES; pace++)
		if (gauge->spells[pace] != hold->spells_before[pace])
			row->pace = MAX(row->pace, pace);
	if (gauge->pace >= first)
		row->pace_now = MAX(row->pace_now, gauge->pace);
	row->exact &= row->pace != PACE_SAMPLED;
	return (uint64_t)gauge->unseen.calls - hold->unseen_before;
}

void budget_account_watch(const struct watch *watch, struct snapshot *snapshot)
{
	struct spending spent;

	if (!watch->is_governed)
		return;
	spent = governor_spending(watch->tracee->governor);
	snapshot->cost_ns += spent.cost_ns - watch->spent_before.cost_ns;
	snapshot->residual_ns += spent.residual_ns - watch->spent_before.residual_ns;
	snapshot->target_cpu_ns += spent.cpu_ns - watch->spent_before.cpu_ns;
	if (spent.swamped && !strings_contain(&snapshot->notes, SWAMPED))
		strings_add(&snapshot->notes, SWAMPED);
}

double budget_price_hold(const struct watch *watch, const struct hold *hold, uint64_t calls)
{
	struct attachment *attachment = watch->tracee->attachment;
	struct price price;

	if (!calls)
		return 0;
	price = attachment->engine->price(attachment, &hold->shared->probe);
	return (double)calls * (hold->level == PROBE_TIME ?
					price.timed_ns + tracee_reading_ns(watch->tracee) :
					price.counted_ns);
}
