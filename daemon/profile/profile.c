// SPDX-License-Identifier: GPL-2.0
#include "profile/profile.h"

#include <errno.h>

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
	for (size_t i = 0; i < profile->tallies.count; i++)
		histogram_clear(&profile->tallies.items[i].histogram);
	free(profile->tallies.items);
	tree_clear(&profile->tree);
	free(profile);
}

int profile_reserve(struct profile *profile, uint32_t count)
{
	if (ARRAY_RESERVE(&profile->tallies, count) < 0)
		return -ENOMEM;
	while (profile->tallies.count < count)
		profile->tallies.items[profile->tallies.count++].min_ns = UINT64_MAX;
	return 0;
}

static int fill_function(const struct tally *tally, struct snapshot_function *function)
{
	const struct histogram *histogram = &tally->histogram;

	function->timed_calls = 0;
	function->buckets.count = 0;
	for (uint32_t i = 0; i < histogram->size; i++) {
		const struct bucket bucket = { histogram->first + i, histogram->counts[i] };

		if (bucket.calls && ARRAY_PUSH(&function->buckets, bucket) < 0)
			return -ENOMEM;
		function->timed_calls += bucket.calls;
	}
	function->unwound_calls = tally->unwound_calls;
	function->cut_calls = tally->cut_calls;
	function->estimated_calls = tally->estimated_calls;
	function->total_ns = tally->total_ns;
	function->self_ns = tally->self_ns;
	function->min_ns = function->timed_calls ? tally->min_ns : 0;
	function->max_ns = tally->max_ns;
	return 0;
}

int profile_fill(const struct profile *profile, struct snapshot *snapshot, bool tree)
{
	for (size_t i = 0; i < MIN(profile->tallies.count, snapshot->functions.count); i++)
		if (fill_function(&profile->tallies.items[i], &snapshot->functions.items[i]) < 0)
			return -ENOMEM;
	snapshot->lost_events = profile->lost_events;
	return tree ? tree_fill(&profile->tree, snapshot) : 0;
}
