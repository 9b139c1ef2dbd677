/* SPDX-License-Identifier: GPL-2.0 */
/* Finds a snapshot's functions, nodes and shares by what they are, since their numbers vary. */
#pragma once

#include "base/map.h"
#include "profile/snapshot.h"

#define MATCH_NONE UINT32_MAX

enum match_kind {
	MATCH_FUNCTION,
	MATCH_NODE,
	MATCH_OWNER,
	MATCH_SHARE,
	MATCH_SKIPPED,
	MATCH_KINDS,
};

/* Items may be appended to the snapshot between calls, but not moved or removed. */
struct matcher {
	const struct snapshot *snapshot;
	struct map places[MATCH_KINDS];
	size_t seen[MATCH_KINDS];
};

/*
 * Set @place to that of the first item like @item, or to MATCH_NONE. @item is a struct label,
 * snapshot_node, owner, share or skipped, with the snapshot's numbers. Returns 0 or -ENOMEM.
 */
int matcher_find(struct matcher *matcher, enum match_kind kind, const void *item, uint32_t *place);

void matcher_clear(struct matcher *matcher);
#define matcher_clearp matcher_clear

/* Copy @call of @from with its spans, whose functions become their @places. 0 or -ENOMEM. */
int timelines_append(struct timelines *to, const struct timelines *from,
		     const struct slow_call *call, const uint32_t *places);

/* Make @to's description, which is all but its sums and lists of rows, that of @from. */
int snapshot_describe(struct snapshot *to, const struct snapshot *from);

int snapshot_add_skipped(struct snapshot *to, const struct skipped *skipped);
int snapshot_add_owner(struct snapshot *to, const struct owner *owner);

/*
 * Order the shares of a sum or difference, and keep them within their functions' calls. Shares have
 * no histograms, so one gets percentiles back only if it has all of its function's timed calls.
 */
void shares_tidy(struct snapshot *snapshot);
