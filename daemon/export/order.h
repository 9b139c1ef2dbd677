/* SPDX-License-Identifier: GPL-2.0 */
/* The order in which a snapshot's functions and calling contexts are shown. */
#pragma once

#include <xtrace/bus.h>

#include "base/error.h"
#include "profile/snapshot.h"

/* As in XTRACE_SORT_KEYS. */
enum sort_key {
	SORT_TOTAL,
	SORT_SELF,
	SORT_CALLS,
	SORT_P50,
	SORT_P99,
	SORT_MAX,
	SORT_NAME
};

/* NULL gives the default. */
int sort_key_parse(const char *text, enum sort_key *key, struct error *error);

/* A zeroed order is empty. */
struct order {
	enum sort_key key;
	uint32_t *functions;	 /* indices into the snapshot's, the first to show first */
	struct xtrace_row *rows; /* one per node; their functions index the array above */
	const bool *histograms;	 /* if borrowed here, by function: only these, with their buckets */
};

/* These return 0 or -ENOMEM. order_tree() follows order_functions(). */
int order_functions(struct order *order, const struct snapshot *snapshot, enum sort_key key);
int order_tree(struct order *order, const struct snapshot *snapshot, enum sort_key key);

void order_clear(struct order *order);
#define order_clearp order_clear
