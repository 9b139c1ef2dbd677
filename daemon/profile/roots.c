// SPDX-License-Identifier: GPL-2.0
/* Finds the request handlers in a whole tree, to make them its roots. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "profile/internal.h"

#define LOOK_INTERVAL_NS (NS_PER_S / 2)
/* A function is a loop if each of its calls lasts the watch's length divided by this. */
#define LOOP_DIVISOR 4
/* A function also loops if it calls one other this many times per call of its own. */
#define LOOP_ROUNDS 16
#define NAMED_MAX 12

#define tree_clearp tree_clear

/* What lies beneath a node. */
struct branch {
	uint64_t calls;		/* with its own */
	uint64_t handler_calls; /* the part in the subtrees of children that look like handlers */
	uint64_t most_calls;	/* of one child */
	uint32_t handler;	/* one such child */
	uint32_t busiest;	/* child */
	bool fans_out;		/* such children are of several functions */
};

void profile_use_roots(struct profile *profile, bool named, bool chosen)
{
	profile->lookout =
		(struct lookout){ .wanted = chosen, .watching = chosen, .first_ns = UINT64_MAX };
	if (named && !chosen)
		tree_keep_to_roots(&profile->tree);
}

/* UINT64_MAX if no call has returned. */
static uint64_t shortest_call(const struct profile *profile, uint32_t function)
{
	uint64_t shortest_ns = UINT64_MAX;

	if (function == NODE_OTHER)
		return shortest_ns;
	for (const struct tally *tally = profile->functions.items[function].tallies; tally;
	     tally = tally->next)
		shortest_ns = MIN(shortest_ns, tally->min_ns);
	return shortest_ns;
}

/* What a loop calls no more often than it is entered is its set-up or tear-down. */
static bool is_repeated(const struct node *nodes, uint32_t index, const struct branch *parent)
{
	const uint64_t entries = nodes[nodes[index].parent].calls;

	return nodes[index].calls > 1 &&
	       (nodes[index].calls > entries || parent->most_calls / LOOP_ROUNDS < entries);
}

static void mark_callees(const struct tree *tree, bool *callees)
{
	for (const struct node *node = tree->nodes + 1; node < tree->nodes + tree->count; node++)
		if (node->parent != TREE_ROOT && node->function != NODE_OTHER)
			callees[node->function] = true;
}

/* As tracing of a busy program begins, callees are seen without their callers. */
static bool is_stray(const struct node *node, const bool *callees)
{
	return node->parent == TREE_ROOT && node->function != NODE_OTHER && callees[node->function];
}

static void weigh(const struct profile *profile, const bool *callees, struct branch *branches)
{
	const struct lookout *lookout = &profile->lookout;
	const uint64_t watched_ns = lookout->last_ns - MIN(lookout->first_ns, lookout->last_ns);
	const struct node *nodes = profile->tree.nodes;

	for (uint32_t i = 1; i < profile->tree.count; i++) {
		struct branch *parent = &branches[nodes[i].parent];

		parent->most_calls = MAX(parent->most_calls, nodes[i].calls);
	}
	for (uint32_t i = profile->tree.count - 1; i > TREE_ROOT; i--) {
		struct branch *own = &branches[i], *parent = &branches[nodes[i].parent];

		own->calls += nodes[i].calls;
		parent->calls += own->calls;
		if (!parent->busiest || own->calls > branches[parent->busiest].calls)
			parent->busiest = i;
		if (!is_repeated(nodes, i, parent) || is_stray(&nodes[i], callees) ||
		    shortest_call(profile, nodes[i].function) > watched_ns / LOOP_DIVISOR)
			continue;
		parent->handler_calls += own->calls;
		parent->fans_out |=
			parent->handler && nodes[parent->handler].function != nodes[i].function;
		parent->handler = i;
	}
}

/* The node whose children are the handlers, and their @calls: 0 if there is no such node. */
static int find_fork(const struct profile *profile, uint32_t *fork, uint64_t *calls)
{
	CLEANUP(free) struct branch *branches = calloc(profile->tree.count, sizeof(*branches));
	CLEANUP(free) bool *callees = calloc(profile->functions.count + 1, sizeof(*callees));

	*fork = TREE_ROOT;
	*calls = 0;
	if (!branches || !callees)
		return -ENOMEM;
	mark_callees(&profile->tree, callees);
	weigh(profile, callees, branches);
	do {
		const struct branch *branch = &branches[*fork];

		if (branch->fans_out && branch->handler_calls > branch->calls / 2) {
			*calls = branch->handler_calls;
			break;
		}
		*fork = branch->busiest;
	} while (*fork != TREE_ROOT);
	return 0;
}

static bool is_handler(const struct profile *profile, const struct node *node, uint32_t fork)
{
	return node->parent == fork && shortest_call(profile, node->function) != UINT64_MAX;
}

/* Without memory the watch goes on. */
static void settle(struct profile *profile, uint32_t fork)
{
	struct tree *tree = &profile->tree;

	for (const struct node *node = tree->nodes + 1; node < tree->nodes + tree->count; node++) {
		if (!is_handler(profile, node, fork))
			continue;
		if (tree_add_root(tree, node->function) < 0)
			return;
		profile->functions.items[node->function].chosen = true;
	}
	tree_keep_to_roots(tree);
	profile->lookout.watching = false;
}

/* It takes two looks, so that a program's start-up, which is soon over, is not chosen. */
void roots_watch(struct profile *profile, uint64_t first_ns, uint64_t last_ns)
{
	struct lookout *lookout = &profile->lookout;
	uint64_t calls;
	uint32_t fork;

	lookout->first_ns = MIN(lookout->first_ns, first_ns);
	lookout->last_ns = MAX(lookout->last_ns, last_ns);
	if (!lookout->looked_ns)
		lookout->looked_ns = lookout->last_ns;
	if (lookout->last_ns - lookout->looked_ns < LOOK_INTERVAL_NS)
		return;
	lookout->looked_ns = lookout->last_ns;
	if (find_fork(profile, &fork, &calls) < 0)
		return;
	if (lookout->calls && fork == lookout->fork && calls > lookout->calls)
		settle(profile, fork);
	lookout->fork = fork;
	lookout->calls = calls;
}

/* Give @view the chosen roots, or those that would be chosen now. */
static int add_chosen(const struct profile *profile, struct tree *view)
{
	const struct tree *tree = &profile->tree;
	uint64_t calls = 0;
	uint32_t fork = TREE_ROOT;
	int r = profile->lookout.watching ? find_fork(profile, &fork, &calls) : 0;

	for (uint32_t i = 1; r == 0 && calls && i < tree->count; i++)
		if (is_handler(profile, &tree->nodes[i], fork))
			r = tree_add_root(view, tree->nodes[i].function);
	for (uint32_t i = 0; r == 0 && i < profile->functions.count; i++)
		if (profile->functions.items[i].chosen)
			r = tree_add_root(view, i);
	return r;
}

static int note_choice(const struct tree *view, struct snapshot *snapshot)
{
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(free) char *list = NULL;
	char note[2048], more[32] = "";

	if (!view->roots.count)
		return strings_add(&snapshot->notes,
				   "--root auto has chosen nothing: the calls do not fan out");
	for (uint32_t i = 0; i < snapshot->functions.count && names.count < NAMED_MAX; i++)
		if (tree_is_root(view, i) &&
		    strings_add(&names, snapshot->functions.items[i].label.name) < 0)
			return -ENOMEM;
	list = strings_join(&names, ", ");
	if (!list)
		return -ENOMEM;
	if (view->roots.count > names.count)
		snprintf(more, sizeof(more), " and %zu more", view->roots.count - names.count);
	snprintf(note, sizeof(note), "--root auto chose %.1900s%s", list, more);
	return strings_add(&snapshot->notes, note);
}

/* Open calls refer to the nodes of the watch, so these stay, and each snapshot gets a cut copy. */
int roots_fill(const struct profile *profile, struct snapshot *snapshot, bool tree)
{
	CLEANUP(tree_clear) struct tree view = {};

	if (!profile->lookout.wanted)
		return tree ? tree_fill(&profile->tree, snapshot) : 0;
	if (tree_init(&view) < 0 || add_chosen(profile, &view) < 0 ||
	    note_choice(&view, snapshot) < 0)
		return -ENOMEM;
	if (!tree)
		return 0;
	if (!view.roots.count && !profile->tree.roots.count)
		return tree_fill(&profile->tree, snapshot);
	return tree_graft(&view, &profile->tree) ?: tree_fill(&view, snapshot);
}
