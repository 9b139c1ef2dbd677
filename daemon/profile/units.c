// SPDX-License-Identifier: GPL-2.0
/* Figures by systemd unit, which outlast the unit's processes. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "profile/internal.h"

const uint64_t band_bounds_ns[BAND_BOUNDS] = {
	NS_PER_US,	10 * NS_PER_US, 100 * NS_PER_US, 300 * NS_PER_US, NS_PER_MS, 3 * NS_PER_MS,
	10 * NS_PER_MS, 30 * NS_PER_MS, 100 * NS_PER_MS, 300 * NS_PER_MS, NS_PER_S,  10 * NS_PER_S,
};

void counters_add(struct counters *sum, const struct counters *part)
{
	sum->calls += part->calls;
	sum->total_ns += part->total_ns;
	sum->self_ns += part->self_ns;
	sum->floor_ns += part->floor_ns;
	for (size_t i = 0; i < ARRAY_SIZE(sum->bands); i++)
		sum->bands[i] += part->bands[i];
}

static uint16_t find_unit(struct profile *profile, const char *name)
{
	struct strings *units = &profile->units;

	if (!name || (!units->count && strings_add(units, "[other]") < 0))
		return UNIT_NONE;
	for (size_t i = 0; i < units->count; i++)
		if (strcmp(units->items[i], name) == 0)
			return (uint16_t)(i + 1);
	if (units->count > UNITS_MAX || strings_add(units, name) < 0)
		return UNIT_OTHER;
	return (uint16_t)units->count;
}

uint16_t owner_unit(const struct profile *profile, uint32_t owner)
{
	return owner_is_rest(owner) ? (uint16_t)(OWNER_OTHER - owner) :
				      profile->standings.items[owner].unit;
}

uint32_t profile_enrol(struct profile *profile, uint32_t pid, const char *unit)
{
	const uint16_t number = find_unit(profile, unit);
	const uint32_t owner = owner_find(profile, pid);
	struct standing *standing;

	if (owner_is_rest(owner))
		return rest_of_unit(number);
	standing = &profile->standings.items[owner];
	/* It has moved and then called exec. Its tallies stay with the unit that it had. */
	if (standing->enrolled && standing->unit != number)
		return rest_of_unit(number);
	standing->enrolled = true;
	standing->unit = number;
	standing->users++;
	return owner;
}

int tally_merge(struct tally *sum, const struct tally *part)
{
	const struct histogram *from = &part->histogram;

	if (from->size && (histogram_add(&sum->histogram, from->first, 0) < 0 ||
			   histogram_add(&sum->histogram, from->first + from->size - 1, 0) < 0))
		return -ENOMEM;
	for (uint32_t i = 0; i < from->size; i++)
		sum->histogram.counts[from->first + i - sum->histogram.first] += from->counts[i];
	sum->total_ns += part->total_ns;
	sum->self_ns += part->self_ns;
	sum->min_ns = MIN(sum->min_ns, part->min_ns);
	sum->max_ns = MAX(sum->max_ns, part->max_ns);
	sum->unwound_calls += part->unwound_calls;
	sum->cut_calls += part->cut_calls;
	sum->estimated_calls += part->estimated_calls;
	sum->entries += part->entries;
	sum->counted_calls += part->counted_calls;
	return 0;
}

static bool is_retired(const struct profile *profile, uint32_t owner)
{
	const struct standing *standing;

	if (owner_is_rest(owner))
		return false;
	standing = &profile->standings.items[owner];
	return !standing->users && !standing->pinned && !standing->vacant;
}

/* A unit's first tally of a function becomes its rest, so folding never adds one. */
static int fold_function(struct profile *profile, uint32_t function)
{
	for (struct tally **link = &profile->functions.items[function].tallies; *link;) {
		struct tally *tally = *link, *rest;
		const uint64_t key = tally_key(rest_of_unit(tally->unit), function, true);

		if (!is_retired(profile, tally->owner)) {
			link = &tally->next;
			continue;
		}
		rest = map_get(&profile->tallies, key);
		if ((rest ? tally_merge(rest, tally) : map_put(&profile->tallies, key, tally)) < 0)
			return -ENOMEM;
		map_remove(&profile->tallies, tally_key(tally->owner, function, true));
		tally->owner = rest_of_unit(tally->unit);
		if (rest) {
			*link = tally->next;
			histogram_clear(&tally->histogram);
			free(tally);
		}
	}
	return 0;
}

static void fold(struct profile *profile)
{
	for (uint32_t i = 0; i < profile->functions.count; i++)
		if (fold_function(profile, i) < 0)
			return;
	for (uint32_t i = 0; i < profile->owners.count; i++) {
		struct owner *owner = &profile->owners.items[i];

		if (!is_retired(profile, i))
			continue;
		if ((uintptr_t)map_get(&profile->pids, owner->pid) == i + 1)
			map_remove(&profile->pids, owner->pid);
		free(owner->command);
		*owner = (struct owner){};
		profile->standings.items[i].vacant = true;
		profile->vacancies++;
	}
	profile->retired = 0;
}

void profile_retire(struct profile *profile, uint32_t owner)
{
	if (owner_is_rest(owner) || --profile->standings.items[owner].users)
		return;
	if (++profile->retired >= RETIRED_MAX || profile->tallies.count >= SHARES_MAX)
		fold(profile);
}

static void add_times(struct counters *counters, const struct tally *tally)
{
	const struct histogram *histogram = &tally->histogram;
	size_t band = 0;

	counters->calls += tally->counted_calls;
	counters->total_ns += tally->total_ns;
	counters->self_ns += tally->self_ns;
	for (uint32_t i = 0; i < histogram->size; i++) {
		uint64_t low;

		if (!histogram->counts[i])
			continue;
		low = histogram_low(histogram->first + i);
		while (band < BAND_BOUNDS && low > band_bounds_ns[band])
			band++;
		counters->bands[band] += histogram->counts[i];
		counters->floor_ns += low * histogram->counts[i];
	}
}

/* Every function gets a portion of UNIT_NONE, for the calls that no unit has. */
static int fill_portions(const struct tally *tallies, uint32_t function, struct snapshot *snapshot)
{
	const size_t first = snapshot->portions.count;

	if (ARRAY_PUSH(&snapshot->portions, (struct portion){ .function = function }) < 0)
		return -ENOMEM;
	for (const struct tally *tally = tallies; tally; tally = tally->next) {
		size_t at = first;

		while (at < snapshot->portions.count &&
		       snapshot->portions.items[at].unit != tally->unit)
			at++;
		if (at == snapshot->portions.count &&
		    ARRAY_PUSH(&snapshot->portions,
			       (struct portion){ .function = function, .unit = tally->unit }) < 0)
			return -ENOMEM;
		add_times(&snapshot->portions.items[at].counters, tally);
	}
	return 0;
}

int units_fill(const struct profile *profile, struct snapshot *snapshot)
{
	for (uint32_t i = 0; i < MIN(profile->functions.count, snapshot->functions.count); i++)
		if (fill_portions(profile->functions.items[i].tallies, i, snapshot) < 0)
			return -ENOMEM;
	return strings_add_all(&snapshot->units, &profile->units);
}

static int compare_portions(const void *left, const void *right)
{
	const struct portion *a = left, *b = right;

	if (a->function != b->function)
		return a->function < b->function ? -1 : 1;
	return (a->unit > b->unit) - (a->unit < b->unit);
}

void units_settle(struct snapshot *snapshot)
{
	struct portion *portions = snapshot->portions.items, *none = NULL;
	size_t kept = 0;

	if (!portions)
		return;
	qsort(portions, snapshot->portions.count, sizeof(*portions), compare_portions);
	for (size_t i = 0; i < snapshot->portions.count; i++) {
		if (kept && compare_portions(&portions[kept - 1], &portions[i]) == 0)
			counters_add(&portions[kept - 1].counters, &portions[i].counters);
		else
			portions[kept++] = portions[i];
	}
	snapshot->portions.count = kept;
	for (struct portion *portion = portions; portion < portions + kept; portion++) {
		if (portion->unit == UNIT_NONE) {
			none = portion;
			none->counters.calls = snapshot->functions.items[none->function].calls;
		} else if (none && none->function == portion->function) {
			none->counters.calls -= MIN(none->counters.calls, portion->counters.calls);
		}
	}
}
