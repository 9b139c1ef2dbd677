// SPDX-License-Identifier: GPL-2.0
#include "export/growth.h"

#include "export/flame.h"
#include "export/paths.h"

/* Contexts match by their paths of names. Those that only the earlier run had are left out. */
static int add_later(const struct comparison *comparison, struct paths *paths)
{
	const struct snapshot *snapshot = comparison->snapshots[SIDE_AFTER];
	CLEANUP(free) uint32_t *places = calloc(snapshot->nodes.count, sizeof(*places));

	if (!places)
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];
		int r;

		places[i] = node->parent == NODE_NO_PARENT ? NODE_NO_PARENT : places[node->parent];
		r = paths_descend(paths, comparison_find(comparison, SIDE_AFTER, node), &places[i]);
		if (r < 0)
			return r;
		paths->nodes.items[places[i]].calls += node->calls;
		paths->nodes.items[places[i]].self_ns += node->self_ns;
		paths->nodes.items[places[i]].estimated |= node->estimated;
	}
	return 0;
}

/* The time of a context that is gone counts for its nearest caller that is left, to be seen. */
static int find_growth(const struct comparison *comparison, const struct paths *paths,
		       int64_t *growth)
{
	const struct snapshot *snapshot = comparison->snapshots[SIDE_BEFORE];
	CLEANUP(free) uint32_t *places = calloc(snapshot->nodes.count, sizeof(*places));
	CLEANUP(free) bool *gone = calloc(snapshot->nodes.count, sizeof(*gone));

	if (!places || !gone)
		return -ENOMEM;
	for (size_t i = 0; i < paths->nodes.count; i++)
		growth[i] = (int64_t)paths->nodes.items[i].self_ns;
	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];
		const bool is_root = node->parent == NODE_NO_PARENT;

		places[i] = is_root ? NODE_NO_PARENT : places[node->parent];
		gone[i] = (!is_root && gone[node->parent]) ||
			  !paths_find(paths, comparison_find(comparison, SIDE_BEFORE, node),
				      &places[i]);
		if (places[i] != NODE_NO_PARENT)
			growth[places[i]] = (int64_t)((uint64_t)growth[places[i]] - node->self_ns);
	}
	return 0;
}

static int draw(const struct comparison *comparison, const struct paths *paths, int *fd,
		struct error *error)
{
	const struct snapshot *after = comparison->snapshots[SIDE_AFTER];
	const size_t count = comparison->changes.count;
	CLEANUP(free) struct snapshot_function *functions = calloc(count + 1, sizeof(*functions));
	CLEANUP(free) int64_t *growth = calloc(paths->nodes.count + 1, sizeof(*growth));
	const struct flame_options options = {
		.title = "The later recording, by change in self time", .changes = growth
	};
	struct snapshot merged = *after; /* it borrows everything */

	if (!functions || !growth || find_growth(comparison, paths, growth) < 0)
		return error_memory(error);
	for (size_t i = 0; i < count; i++) {
		const struct change *change = &comparison->changes.items[i];

		functions[i].label = (struct label){ .name = change->name, .symbol = change->name };
		functions[i].calls = change->sides[SIDE_AFTER].calls;
		functions[i].timed_calls = change->sides[SIDE_AFTER].timed_calls;
		functions[i].exact = !change->sides[SIDE_AFTER].inexact;
	}
	merged.lost_events += comparison->snapshots[SIDE_BEFORE]->lost_events;
	merged.functions.items = functions;
	merged.functions.count = count;
	merged.nodes.items = paths->nodes.items;
	merged.nodes.count = paths->nodes.count;
	return flame_write(&merged, &options, fd, error);
}

int growth_write(const struct comparison *comparison, int *fd, struct error *error)
{
	CLEANUP(paths_clear) struct paths paths = {};
	int r;

	for (enum side side = 0; side < SIDES; side++)
		if (!comparison->snapshots[side]->nodes.count)
			return error_set(error, -ENODATA,
					 "record without --count, or compare the calls in a table",
					 "the %s recording has no call tree to draw",
					 side == SIDE_BEFORE ? "first" : "second");
	r = add_later(comparison, &paths);
	if (r == -E2BIG)
		return error_set(error, r, "compare them in a table",
				 "the second recording has more than %u contexts", MAX_PATHS);
	return r < 0 ? error_memory(error) : draw(comparison, &paths, fd, error);
}
