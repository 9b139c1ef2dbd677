// SPDX-License-Identifier: GPL-2.0
#include "profile/profile.h"

#include <errno.h>
#include <string.h>

#include "profile/internal.h"

struct profile *profile_new(void)
{
	CLEANUP(profile_free) struct profile *profile = calloc(1, sizeof(*profile));

	if (!profile || tree_init(&profile->tree) < 0)
		return NULL;
	TAILQ_INIT(&profile->threads);
	return TAKE_PTR(profile);
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	MAP_FOREACH(entry, &profile->tallies) {
		struct tally *tally = entry->value;

		histogram_clear(&tally->histogram);
		free(tally);
	}
	map_clear(&profile->tallies);
	values_clear(profile);
	for (size_t i = 0; i < profile->owners.count; i++)
		free(profile->owners.items[i].command);
	free(profile->owners.items);
	free(profile->standings.items);
	strings_clear(&profile->units);
	map_clear(&profile->pids);
	keeper_clear(&profile->keeper);
	free(profile->functions.items);
	tree_clear(&profile->tree);
	free(profile);
}

int profile_reserve(struct profile *profile, uint32_t count)
{
	if (ARRAY_RESERVE(&profile->functions, count) < 0)
		return -ENOMEM;
	profile->functions.count = MAX(profile->functions.count, (size_t)count);
	return 0;
}

/* The sum of some histograms. Only buckets @first to @end - 1 are not 0. */
struct merger {
	uint64_t counts[HISTOGRAM_BUCKETS];
	uint32_t first, end;
};

/* Add @tally's times to @function and @merger, and return its share. */
static struct share add_tally(const struct tally *tally, struct snapshot_function *function,
			      struct merger *merger)
{
	const struct histogram *histogram = &tally->histogram;
	struct bucket buckets[HISTOGRAM_BUCKETS];
	struct snapshot_function part = { .unwound_calls = tally->unwound_calls,
					  .cut_calls = tally->cut_calls,
					  .estimated_calls = tally->estimated_calls,
					  .total_ns = tally->total_ns,
					  .self_ns = tally->self_ns,
					  .min_ns = tally->min_ns,
					  .max_ns = tally->max_ns,
					  .buckets.items = buckets };

	for (uint32_t i = 0; i < histogram->size; i++) {
		const struct bucket bucket = { histogram->first + i, histogram->counts[i] };

		if (!bucket.calls)
			continue;
		buckets[part.buckets.count++] = bucket;
		part.timed_calls += bucket.calls;
		merger->counts[bucket.index] += bucket.calls;
		merger->first = MIN(merger->first, bucket.index);
		merger->end = MAX(merger->end, bucket.index + 1);
	}
	snapshot_add(function, &part);
	part.calls = tally->counted ? tally->counted_calls : tally->entries;
	return (struct share){ .owner = tally->owner,
			       .counted = tally->counted,
			       .figures = snapshot_figures(&part) };
}

static int push_share(const struct tally *tally, uint32_t index, struct merger *merger,
		      struct snapshot *snapshot)
{
	struct share share = add_tally(tally, &snapshot->functions.items[index], merger);

	share.function = index;
	return ARRAY_PUSH(&snapshot->shares, share);
}

/* The rest of every unit makes one share. */
static int fill_shares(const struct profile *profile, uint32_t index, struct merger *merger,
		       struct snapshot *snapshot)
{
	struct tally rest = { .min_ns = UINT64_MAX, .counted = true };
	int r = 0;

	for (const struct tally *tally = profile->functions.items[index].tallies; r == 0 && tally;
	     tally = tally->next) {
		if (tally->counted && owner_is_rest(tally->owner)) {
			rest.owner = OWNER_OTHER;
			r = tally_merge(&rest, tally);
		} else {
			r = push_share(tally, index, merger, snapshot);
		}
	}
	if (r == 0 && rest.owner == OWNER_OTHER)
		r = push_share(&rest, index, merger, snapshot);
	histogram_clear(&rest.histogram);
	return r;
}

static int fill_function(const struct profile *profile, uint32_t index, struct merger *merger,
			 struct snapshot *snapshot)
{
	struct snapshot_function *function = &snapshot->functions.items[index];

	function->min_ns = UINT64_MAX;
	merger->first = HISTOGRAM_BUCKETS;
	merger->end = 0;
	if (fill_shares(profile, index, merger, snapshot) < 0)
		return -ENOMEM;
	for (uint32_t i = merger->first; i < merger->end; i++) {
		const struct bucket bucket = { i, merger->counts[i] };

		merger->counts[i] = 0;
		if (bucket.calls && ARRAY_PUSH(&function->buckets, bucket) < 0)
			return -ENOMEM;
	}
	if (!function->timed_calls)
		function->min_ns = 0;
	return 0;
}

static int fill_owners(const struct profile *profile, struct snapshot *snapshot)
{
	if (ARRAY_RESERVE(&snapshot->owners, profile->owners.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < profile->owners.count; i++) {
		struct owner owner = profile->owners.items[i];

		if (owner.command) {
			owner.command = strdup(owner.command);
			if (!owner.command)
				return -ENOMEM;
		}
		snapshot->owners.items[snapshot->owners.count++] = owner;
	}
	return 0;
}

int profile_fill(const struct profile *profile, struct snapshot *snapshot, bool tree)
{
	struct merger merger = {};

	for (uint32_t i = 0; i < MIN(profile->functions.count, snapshot->functions.count); i++)
		if (fill_function(profile, i, &merger, snapshot) < 0)
			return -ENOMEM;
	if (values_fill(profile, snapshot) < 0 || units_fill(profile, snapshot) < 0)
		return -ENOMEM;
	if (tree && keeper_fill(&profile->keeper, &snapshot->timelines) < 0)
		return -ENOMEM;
	snapshot->lost_events = profile->lost_events;
	return fill_owners(profile, snapshot) ?: roots_fill(profile, snapshot, tree);
}
