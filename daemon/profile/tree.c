// SPDX-License-Identifier: GPL-2.0
#include "profile/tree.h"

#include <errno.h>
#include <string.h>

#define FIRST_BITS 8
#define SITE_SHIFT 21 /* above any parent */

static uint32_t *index_slot(const struct tree *tree, uint32_t parent, uint32_t function,
			    uint32_t site)
{
	const size_t mask = ((size_t)1 << tree->index_bits) - 1;
	size_t at = edge_hash(edge_key(parent, function) ^ (uint64_t)site << SITE_SHIFT,
			      tree->index_bits);

	for (; tree->index[at]; at = (at + 1) & mask) {
		const struct node *node = &tree->nodes[tree->index[at]];

		if (node->parent == parent && node->function == function &&
		    tree->sites[tree->index[at]] == site)
			break;
	}
	return &tree->index[at];
}

/* Doubles the room for nodes, and keeps the index at most 5/8 full. */
static int grow(struct tree *tree)
{
	const uint32_t bits = tree->index_bits ? tree->index_bits + 1 : FIRST_BITS;
	const uint32_t capacity = MIN(5U << (bits - 3), TREE_NODES_MAX);
	struct node *nodes = reallocarray(tree->nodes, capacity, sizeof(*nodes));
	uint32_t *index, *sites;

	if (!nodes)
		return -ENOMEM;
	tree->nodes = nodes;
	sites = reallocarray(tree->sites, capacity, sizeof(*sites));
	if (!sites)
		return -ENOMEM;
	tree->sites = sites;
	index = calloc((size_t)1 << bits, sizeof(*index));
	if (!index)
		return -ENOMEM;
	free(tree->index);
	tree->index = index;
	tree->index_bits = bits;
	tree->capacity = capacity;
	for (uint32_t i = 1; i < tree->count; i++)
		*index_slot(tree, nodes[i].parent, nodes[i].function, sites[i]) = i;
	return 0;
}

/* Key 0 is looked for only in these slots, so every other zeroed one already matches nothing. */
static void guard_cache(struct tree *tree)
{
	tree->cache[0].key = tree->cache[1].key = UINT64_MAX;
}

int tree_init(struct tree *tree)
{
	*tree = (struct tree){ .cache = calloc((1U << TREE_CACHE_BITS) + 1, sizeof(*tree->cache)) };
	if (!tree->cache || grow(tree) < 0)
		return -ENOMEM;
	guard_cache(tree);
	tree->sites[TREE_ROOT] = 0;
	tree->nodes[tree->count++] = (struct node){};
	return 0;
}

void tree_clear(struct tree *tree)
{
	free(tree->nodes);
	free(tree->sites);
	map_clear(&tree->roots);
	free(tree->index);
	free(tree->cache);
	*tree = (struct tree){};
}

static void forget_edges(struct tree *tree)
{
	memset(tree->cache, 0, ((1U << TREE_CACHE_BITS) + 1) * sizeof(*tree->cache));
	guard_cache(tree);
}

bool tree_is_root(const struct tree *tree, uint32_t function)
{
	return map_get(&tree->roots, (uint64_t)function + 1);
}

/* A function is bound before its first call, so the cache has no edge that this outdates. */
int tree_add_root(struct tree *tree, uint32_t function)
{
	return map_put(&tree->roots, (uint64_t)function + 1, tree);
}

void tree_keep_to_roots(struct tree *tree)
{
	tree->rooted = true;
	tree->early = tree->count;
	forget_edges(tree);
}

/* Whether @node is a root or lies beneath one. */
static bool is_inside(const struct tree *tree, uint32_t node)
{
	if (!tree->rooted)
		return true;
	for (; node != TREE_ROOT; node = tree->nodes[node].parent)
		if (node >= tree->early || tree_is_root(tree, tree->nodes[node].function))
			return true;
	return false;
}

/* Returns TREE_ROOT without room. The last place is kept for the root's NODE_OTHER. */
static uint32_t add(struct tree *tree, uint32_t parent, uint32_t function, uint32_t site)
{
	const bool last_resort = parent == TREE_ROOT && function == NODE_OTHER;

	if (function != NODE_OTHER && tree->count > TREE_NAMED_MAX)
		return TREE_ROOT;
	if (!last_resort && tree->count + 1 >= tree->capacity &&
	    (tree->capacity == TREE_NODES_MAX || grow(tree) < 0))
		return TREE_ROOT;
	tree->nodes[tree->count] = (struct node){ .parent = parent, .function = function };
	tree->sites[tree->count] = site;
	*index_slot(tree, parent, function, site) = tree->count;
	return tree->count++;
}

/* The NODE_OTHER nearest to @parent, so that as many subtree totals as possible stay right. */
static uint32_t other(struct tree *tree, uint32_t parent)
{
	for (;; parent = tree->nodes[parent].parent) {
		uint32_t child = *index_slot(tree, parent, NODE_OTHER, 0);

		if (!child)
			child = add(tree, parent, NODE_OTHER, 0);
		if (child)
			return child;
	}
}

static uint32_t find_on_path(const struct tree *tree, uint32_t node, uint32_t function)
{
	while (node != TREE_ROOT && tree->nodes[node].function != function)
		node = tree->nodes[node].parent;
	return node;
}

uint32_t tree_child_at(struct tree *tree, uint32_t parent, uint32_t function, uint32_t site)
{
	const bool guess = parent & TREE_GUESS;
	uint32_t child;

	parent &= ~TREE_GUESS;
	if (!is_inside(tree, parent)) {
		if (!tree_is_root(tree, function))
			return TREE_ROOT;
		parent = TREE_ROOT;
		site = 0;
	}
	if (tree->nodes[parent].function == NODE_OTHER)
		return parent;
	child = *index_slot(tree, parent, function, site);
	if (!child) {
		child = find_on_path(tree, parent, function);
		if (child && is_inside(tree, child)) {
			tree->nodes[child].recursive = true;
			return child;
		}
		child = add(tree, parent, function, site);
	}
	if (!child)
		child = other(tree, parent);
	tree->nodes[child].estimated |= guess;
	return child;
}

uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function)
{
	const uint64_t key = edge_key(parent, function);
	struct edge *edge = &tree->cache[edge_hash(key, TREE_CACHE_BITS)];

	if (edge[1].key == key)
		return edge[1].child;
	if (edge->key != key) {
		if (edge->key)
			edge[1] = edge[0];
		edge->child = tree_child_at(tree, parent, function, 0);
		edge->key = key;
	}
	return edge->child;
}

int tree_graft(struct tree *to, const struct tree *from)
{
	CLEANUP(free) uint32_t *places = calloc(from->count, sizeof(*places));

	if (!places)
		return -ENOMEM;
	MAP_FOREACH(entry, &from->roots)
		if (map_put(&to->roots, entry->key, to) < 0)
			return -ENOMEM;
	tree_keep_to_roots(to);
	for (uint32_t i = 1; i < from->count; i++) {
		const struct node *node = &from->nodes[i];
		struct node *copy;

		/* Past the cap, calls of roots may be among those at the top. */
		if (node->function == NODE_OTHER && node->parent == TREE_ROOT)
			places[i] = other(to, TREE_ROOT);
		else
			places[i] = tree_child_at(to, places[node->parent], node->function,
						  from->sites[i]);
		copy = &to->nodes[places[i]];
		copy->calls += node->calls;
		copy->self_ns += node->self_ns;
		copy->estimated |= node->estimated;
		copy->recursive |= node->recursive;
	}
	return 0;
}

int tree_fill(const struct tree *tree, struct snapshot *snapshot)
{
	if (ARRAY_RESERVE(&snapshot->nodes, tree->count - 1) < 0)
		return -ENOMEM;
	snapshot->nodes.count = tree->count - 1;
	for (uint32_t i = 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];

		snapshot->nodes.items[i - 1] = (struct snapshot_node){
			.parent = node->parent == TREE_ROOT ? NODE_NO_PARENT : node->parent - 1U,
			.function = node->function,
			.calls = node->calls,
			.self_ns = node->self_ns,
			.estimated = node->estimated,
			.recursive = node->recursive,
			.site = tree->sites[i],
		};
	}
	return 0;
}
