/* SPDX-License-Identifier: GPL-2.0 */
/* The call tree upside down. */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"

/*
 * Replace the tree with one whose roots are the functions that match @pattern, and whose children
 * are callers. A node has its root's calls and times, of those calls that came by its path.
 */
int callers_invert(struct snapshot *snapshot, const char *pattern, struct error *error);

/* A new array of each node's self time summed over its subtree, or NULL without memory. */
uint64_t *node_totals(const struct snapshot *snapshot);
