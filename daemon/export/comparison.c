// SPDX-License-Identifier: GPL-2.0
#include "export/comparison.h"

#include <string.h>

#include "export/callers.h"
#include "export/spelling.h"

/* How far above a context to look for a namesake, which bounds the work on a deep tree. */
#define MAX_NESTING 256

struct entry {
	char *name;
	enum side side;
	uint32_t function;
};

struct entries {
	struct entry *items;
	size_t count, capacity;
};

static void entries_clearp(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++)
		free(entries->items[i].name);
	free(entries->items);
}

static int compare_entries(const void *left, const void *right)
{
	return strcmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

static int list_side(struct comparison *comparison, enum side side, struct entries *entries)
{
	const struct snapshot *snapshot = comparison->snapshots[side];
	const size_t count = snapshot->functions.count;

	comparison->change_of[side] = calloc(count + 1, sizeof(uint32_t));
	if (!comparison->change_of[side] || ARRAY_RESERVE(entries, entries->count + count + 1) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		char *name = spelling_stem(&snapshot->functions.items[i].label);

		if (!name)
			return -ENOMEM;
		entries->items[entries->count++] = (struct entry){ name, side, i };
	}
	return 0;
}

static int add_entry(struct comparison *comparison, struct entry *entry)
{
	const struct snapshot_function *function =
		&comparison->snapshots[entry->side]->functions.items[entry->function];
	size_t count = comparison->changes.count;
	struct tally *tally;

	if (!count || strcmp(comparison->changes.items[count - 1].name, entry->name) != 0) {
		if (ARRAY_PUSH(&comparison->changes, (struct change){ .name = entry->name }) < 0)
			return -ENOMEM;
		entry->name = NULL;
		count++;
	}
	comparison->change_of[entry->side][entry->function] = (uint32_t)(count - 1);
	tally = &comparison->changes.items[count - 1].sides[entry->side];
	tally->functions++;
	tally->called_functions += function->calls > 0;
	tally->inexact |= !function->exact;
	tally->calls += function->calls;
	tally->timed_calls += function->timed_calls;
	tally->total_ns += function->total_ns;
	tally->self_ns += function->self_ns;
	return 0;
}

/* Beneath its own function a context is not in the total, since recursion counts once. */
static bool is_under_namesake(const struct snapshot_node *nodes, const uint32_t *change_of,
			      uint32_t index)
{
	const uint32_t own = nodes[index].function;
	bool found = false;

	for (size_t i = 0; i < MAX_NESTING && nodes[index].parent != NODE_NO_PARENT; i++) {
		index = nodes[index].parent;
		if (nodes[index].function == own)
			return false;
		found |= nodes[index].function != NODE_OTHER &&
			 change_of[nodes[index].function] == change_of[own];
	}
	return found;
}

/* The total of f already holds that of the f.part.0 which it calls. */
static int drop_overlaps(struct comparison *comparison, enum side side)
{
	const struct snapshot *snapshot = comparison->snapshots[side];
	const uint32_t *change_of = comparison->change_of[side];
	CLEANUP(free) uint64_t *totals = node_totals(snapshot);

	if (!totals)
		return -ENOMEM;
	for (uint32_t i = 0; comparison->changes.count && i < snapshot->nodes.count; i++) {
		const uint32_t function = snapshot->nodes.items[i].function;
		struct tally *tally;

		if (function == NODE_OTHER)
			continue;
		tally = &comparison->changes.items[change_of[function]].sides[side];
		if (tally->called_functions > 1 && tally->total_ns > tally->self_ns &&
		    is_under_namesake(snapshot->nodes.items, change_of, i))
			tally->total_ns -= MIN(totals[i], tally->total_ns - tally->self_ns);
	}
	return 0;
}

int comparison_build(struct comparison *comparison, const struct snapshot *before,
		     const struct snapshot *after)
{
	CLEANUP(entries_clear) struct entries entries = {};

	*comparison = (struct comparison){ .snapshots = { before, after } };
	if (list_side(comparison, SIDE_BEFORE, &entries) < 0 ||
	    list_side(comparison, SIDE_AFTER, &entries) < 0)
		return -ENOMEM;
	if (entries.count)
		qsort(entries.items, entries.count, sizeof(*entries.items), compare_entries);
	for (size_t i = 0; i < entries.count; i++)
		if (add_entry(comparison, &entries.items[i]) < 0)
			return -ENOMEM;
	return drop_overlaps(comparison, SIDE_BEFORE) ?: drop_overlaps(comparison, SIDE_AFTER);
}

void comparison_clear(struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->changes.count; i++)
		free(comparison->changes.items[i].name);
	free(comparison->changes.items);
	free(comparison->change_of[SIDE_BEFORE]);
	free(comparison->change_of[SIDE_AFTER]);
	*comparison = (struct comparison){};
}
