// SPDX-License-Identifier: GPL-2.0
#include "export/window.h"

#include <string.h>

#include "export/stacks.h"
#include "profile/arithmetic.h"

#define PROJECTED "a budget has stepped some functions down, so their times are estimates"
#define INEXACT "some functions' calls are estimates, or may be too few"

static const struct snapshot *find_before(const struct window *window, const struct snapshot *after)
{
	for (size_t i = 0; i < window->before.count; i++) {
		const struct snapshot *before = window->before.items[i];

		if (before->started_ns == after->started_ns &&
		    strcmp(before->name, after->name) == 0)
			return before;
	}
	return NULL;
}

static bool is_stepped_down(const struct snapshot *snapshot, const struct snapshot_node *node)
{
	return node->function != NODE_OTHER &&
	       snapshot->functions.items[node->function].pace != PACE_FULL;
}

/*
 * Scale the times of functions that were timed only now and then. The rest of their time is in the
 * self time of the nearest caller that was always timed, which gives it up.
 */
static void project_times(struct snapshot *snapshot)
{
	struct snapshot_node *nodes = snapshot->nodes.items;

	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		uint32_t caller = nodes[i].parent;
		uint64_t extra_ns;

		if (!is_stepped_down(snapshot, &nodes[i]))
			continue;
		extra_ns = snapshot_project(&snapshot->functions.items[nodes[i].function],
					    nodes[i].self_ns);
		extra_ns -= MIN(extra_ns, nodes[i].self_ns);
		while (caller != NODE_NO_PARENT && is_stepped_down(snapshot, &nodes[caller]))
			caller = nodes[caller].parent;
		if (caller != NODE_NO_PARENT) {
			extra_ns = MIN(extra_ns, nodes[caller].self_ns);
			nodes[caller].self_ns -= extra_ns;
		}
		nodes[i].self_ns += extra_ns;
	}
}

/* Calls that were only counted have no known caller, so each function's become a stack of one. */
static int add_counted_calls(struct snapshot *snapshot)
{
	CLEANUP(free) uint64_t *seen = calloc(snapshot->functions.count + 1, sizeof(*seen));

	if (!seen)
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->nodes.count; i++)
		if (snapshot->nodes.items[i].function != NODE_OTHER)
			seen[snapshot->nodes.items[i].function] += snapshot->nodes.items[i].calls;
	for (uint32_t i = 0; i < snapshot->functions.count; i++) {
		const uint64_t calls = snapshot->functions.items[i].calls;

		if (calls > seen[i] &&
		    ARRAY_PUSH(&snapshot->nodes,
			       (struct snapshot_node){ .parent = NODE_NO_PARENT,
						       .function = i,
						       .calls = calls - seen[i] }) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Only what bears on the numbers: a session's own notes are of its whole life. */
static int replace_notes(struct snapshot *snapshot)
{
	bool projected = false, inexact = false;

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		projected |= snapshot->functions.items[i].pace != PACE_FULL;
		inexact |= !snapshot->functions.items[i].exact;
	}
	strings_clear(&snapshot->notes);
	if (projected && strings_add(&snapshot->notes, PROJECTED) < 0)
		return -ENOMEM;
	return inexact ? strings_add(&snapshot->notes, INEXACT) : 0;
}

static int add_session(struct snapshot *sum, const struct window *window,
		       const struct snapshot *after)
{
	CLEANUP(snapshot_free) struct snapshot *part = NULL;
	const int r = snapshot_since(after, find_before(window, after), &part);

	if (r < 0)
		return r;
	project_times(part);
	return snapshot_merge(sum, part);
}

int window_write(const struct window *window, int *fd, struct error *error)
{
	CLEANUP(snapshot_free) struct snapshot *sum = calloc(1, sizeof(*sum));

	if (!sum)
		return error_memory(error);
	for (size_t i = 0; i < window->after.count; i++)
		if (add_session(sum, window, window->after.items[i]) < 0)
			return error_memory(error);
	if (add_counted_calls(sum) < 0 || replace_notes(sum) < 0)
		return error_memory(error);
	sum->started_ns = window->started_ns;
	sum->duration_ns = window->duration_ns;
	return pprof_write_any(sum, fd, error);
}
