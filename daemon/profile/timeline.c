// SPDX-License-Identifier: GPL-2.0
#include "profile/timeline.h"

#include "base/macro.h"
#include "profile/histogram.h"

/* Spans in the buckets above @bucket stay, and the first @ties in it. */
struct cutoff {
	uint32_t bucket, ties;
};

static struct cutoff cutoff_for(const struct span *spans, uint32_t count, uint32_t wanted)
{
	uint32_t sizes[HISTOGRAM_BUCKETS] = {};
	uint32_t bucket = HISTOGRAM_BUCKETS - 1;

	for (uint32_t i = 1; i < count; i++)
		sizes[histogram_index(spans[i].duration_ns)] += !spans[i].running;
	while (bucket && sizes[bucket] < wanted)
		wanted -= sizes[bucket--];
	return (struct cutoff){ bucket, wanted };
}

static bool passes(struct cutoff *cutoff, const struct span *span)
{
	const uint32_t bucket = histogram_index(span->duration_ns);

	if (bucket != cutoff->bucket || !cutoff->ties)
		return bucket > cutoff->bucket;
	cutoff->ties--;
	return true;
}

uint32_t spans_thin(struct span *to, const struct span *from, uint32_t count, uint32_t wanted)
{
	struct cutoff cutoff = cutoff_for(from, count, wanted);
	uint32_t kept = 1, deepest = UINT32_MAX;

	to[0] = from[0];
	for (uint32_t i = 1; i < count; i++) {
		const struct span span = from[i];

		if (span.running || (span.depth <= deepest && passes(&cutoff, &span))) {
			to[kept++] = span;
			deepest = UINT32_MAX;
		} else {
			deepest = MIN(deepest, span.depth);
		}
	}
	return kept;
}
