/* SPDX-License-Identifier: GPL-2.0 */
/* Two snapshots side by side, their functions matched by name. */
#pragma once

#include "export/export.h"

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	SIDES
};

/* The sum of one snapshot's functions of one name. */
struct tally {
	uint32_t functions; /* 0 if it traced none */
	uint32_t called_functions;
	bool inexact;
	uint64_t calls, timed_calls, total_ns, self_ns;
};

struct change {
	char *name;
	struct tally sides[SIDES];
};

/* A zeroed comparison is empty. It borrows the snapshots. */
struct comparison {
	const struct snapshot *snapshots[SIDES];
	uint32_t *change_of[SIDES]; /* for each function */
	ARRAY(struct change) changes;
};

/* Returns 0 or -ENOMEM. */
int comparison_build(struct comparison *comparison, const struct snapshot *before,
		     const struct snapshot *after);
void comparison_clear(struct comparison *comparison);
#define comparison_clearp comparison_clear

/* The index of the change that @node's function belongs to, or NODE_OTHER. */
static inline uint32_t comparison_find(const struct comparison *comparison, enum side side,
				       const struct snapshot_node *node)
{
	return node->function == NODE_OTHER ? NODE_OTHER :
					      comparison->change_of[side][node->function];
}

/* Give a memfd that holds the comparison in @format. */
int comparison_write(const struct comparison *comparison, const char *format,
		     const struct export_options *options, int *fd, struct error *error);
