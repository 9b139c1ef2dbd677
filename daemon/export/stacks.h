/* SPDX-License-Identifier: GPL-2.0 */
/* What the formats that show call stacks have in common. */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"

static inline uint64_t node_value(const struct snapshot_node *node, bool by_calls)
{
	return by_calls ? node->calls : node->self_ns;
}

/* The index of a node's name in the list from stacks_names(). */
static inline uint32_t node_name(const struct snapshot *snapshot, const struct snapshot_node *node)
{
	return node->function == NODE_OTHER ? (uint32_t)snapshot->functions.count : node->function;
}

/* What follows the name of a node with this call site: nothing if it has none. */
struct site_label {
	char text[sizeof(" [from +0xffffffff]")];
};

struct site_label site_label(uint32_t site);

/* -ENODATA, and why, if no calling context has a value. */
int stacks_check(const struct snapshot *snapshot, bool by_calls, struct error *error);

/* The escaped name of each function, then that of NODE_OTHER. Returns 0 or -ENOMEM. */
int stacks_names(const struct snapshot *snapshot, struct strings *names);

/* Give a memfd with a line "root;child;leaf VALUE" for each context with a value, or -EFBIG. */
int folded_write(const struct snapshot *snapshot, bool by_calls, int *fd, struct error *error);

/* Give a memfd with a gzipped pprof profile of calls and wall time. */
int pprof_write(const struct snapshot *snapshot, int *fd, struct error *error);

/* The same, also if it has no sample. */
int pprof_write_any(const struct snapshot *snapshot, int *fd, struct error *error);
