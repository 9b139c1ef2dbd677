// SPDX-License-Identifier: GPL-2.0
#include "export/callers.h"

#include <inttypes.h>

#include "export/paths.h"
#include "export/spelling.h"

/* Each matching context brings its whole path, so the result can dwarf the tree. */
#define MAX_STEPS (1U << 27)

struct inversion {
	struct paths paths;
	ARRAY(uint64_t) totals;
	uint32_t steps;
	uint64_t calls;
};

static void inversion_clearp(struct inversion *inversion)
{
	paths_clear(&inversion->paths);
	free(inversion->totals.items);
}

uint64_t *node_totals(const struct snapshot *snapshot)
{
	uint64_t *totals = calloc(snapshot->nodes.count + 1, sizeof(*totals));

	for (size_t i = snapshot->nodes.count; totals && i-- > 0;) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];

		totals[i] += node->self_ns;
		if (node->parent != NODE_NO_PARENT)
			totals[node->parent] += totals[i];
	}
	return totals;
}

static int add_path(struct inversion *inversion, const struct snapshot_node *nodes, uint32_t start,
		    uint64_t total_ns)
{
	uint32_t place = NODE_NO_PARENT;
	bool guessed = false;

	for (uint32_t at = start; at != NODE_NO_PARENT; at = nodes[at].parent) {
		const int r = paths_descend(&inversion->paths, nodes[at].function, &place);
		struct snapshot_node *node;

		if (r < 0)
			return r;
		if (++inversion->steps > MAX_STEPS)
			return -E2BIG;
		if (ARRAY_RESERVE(&inversion->totals, inversion->paths.nodes.count) < 0)
			return -ENOMEM;
		node = &inversion->paths.nodes.items[place];
		node->calls += nodes[start].calls;
		node->self_ns += nodes[start].self_ns;
		node->recursive |= nodes[at].recursive;
		node->estimated |= guessed;
		inversion->totals.items[place] += total_ns;
		guessed = nodes[at].estimated;
	}
	inversion->calls += nodes[start].calls;
	return 0;
}

static int add_paths(struct inversion *inversion, const struct snapshot *snapshot,
		     const bool *picked)
{
	CLEANUP(free) uint64_t *totals = node_totals(snapshot);
	int r = totals ? 0 : -ENOMEM;

	for (uint32_t i = 0; r == 0 && i < snapshot->nodes.count; i++) {
		const uint32_t function = snapshot->nodes.items[i].function;

		if (function != NODE_OTHER && picked[function])
			r = add_path(inversion, snapshot->nodes.items, i, totals[i]);
	}
	return r;
}

static int note_missing(struct snapshot *snapshot, const bool *picked, uint64_t placed)
{
	uint64_t calls = 0;

	for (size_t i = 0; i < snapshot->functions.count; i++)
		calls += picked[i] ? snapshot->functions.items[i].calls : 0;
	if (calls <= placed)
		return 0;
	return strings_addf(&snapshot->notes,
			    "the callers of %" PRIu64 " of the %" PRIu64
			    " matching calls are not in the tree",
			    calls - placed, calls);
}

int callers_invert(struct snapshot *snapshot, const char *pattern, struct error *error)
{
	CLEANUP(free) bool *picked = calloc(snapshot->functions.count + 1, sizeof(*picked));
	CLEANUP(inversion_clear) struct inversion inversion = {};
	const long matches = picked ? spelling_pick(snapshot, pattern, picked) : -ENOMEM;
	int r;

	if (matches < 0)
		return error_memory(error);
	if (matches == 0)
		return error_set(error, -EINVAL, "'xtracectl report --top all' shows the names",
				 "no traced function matches '%s'", pattern);
	r = add_paths(&inversion, snapshot, picked);
	if (r == -E2BIG)
		return error_set(error, r, "give --callers a pattern that matches fewer functions",
				 "the functions that match '%s' have too many paths of callers",
				 pattern);
	if (r < 0 || note_missing(snapshot, picked, inversion.calls) < 0)
		return error_memory(error);
	free(snapshot->nodes.items);
	snapshot->nodes.items = TAKE_PTR(inversion.paths.nodes.items);
	snapshot->nodes.count = inversion.paths.nodes.count;
	snapshot->nodes.capacity = inversion.paths.nodes.capacity;
	snapshot->inverted_totals = TAKE_PTR(inversion.totals.items);
	return 0;
}
