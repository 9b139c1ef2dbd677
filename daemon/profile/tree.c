// SPDX-License-Identifier: GPL-2.0
#include "profile/tree.h"

#include <errno.h>

#define FIRST_BITS 8

static uint32_t *index_slot(const struct tree *tree, uint32_t parent, uint32_t function)
{
	const size_t mask = ((size_t)1 << tree->index_bits) - 1;
	size_t at = edge_hash(edge_key(parent, function), tree->index_bits);

	for (; tree->index[at]; at = (at + 1) & mask) {
		const struct node *node = &tree->nodes[tree->index[at]];

		if (node->parent == parent && node->function == function)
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
	uint32_t *index;

	if (!nodes)
		return -ENOMEM;
	tree->nodes = nodes;
	index = calloc((size_t)1 << bits, sizeof(*index));
	if (!index)
		return -ENOMEM;
	free(tree->index);
	tree->index = index;
	tree->index_bits = bits;
	tree->capacity = capacity;
	for (uint32_t i = 1; i < tree->count; i++)
		*index_slot(tree, nodes[i].parent, nodes[i].function) = i;
	return 0;
}

int tree_init(struct tree *tree)
{
	*tree = (struct tree){ .cache = calloc((1U << TREE_CACHE_BITS) + 1, sizeof(*tree->cache)) };
	if (!tree->cache || grow(tree) < 0)
		return -ENOMEM;
	/* Key 0 is looked for only here, so every other zeroed slot already matches nothing. */
	tree->cache[0].key = tree->cache[1].key = UINT64_MAX;
	tree->nodes[tree->count++] = (struct node){};
	return 0;
}

void tree_clear(struct tree *tree)
{
	free(tree->nodes);
	free(tree->index);
	free(tree->cache);
	*tree = (struct tree){};
}

/* Returns TREE_ROOT without room. The last place is kept for the root's NODE_OTHER. */
static uint32_t add(struct tree *tree, uint32_t parent, uint32_t function)
{
	const bool last_resort = parent == TREE_ROOT && function == NODE_OTHER;

	if (function != NODE_OTHER && tree->count > TREE_NAMED_MAX)
		return TREE_ROOT;
	if (!last_resort && tree->count + 1 >= tree->capacity &&
	    (tree->capacity == TREE_NODES_MAX || grow(tree) < 0))
		return TREE_ROOT;
	tree->nodes[tree->count] = (struct node){ .parent = parent, .function = function };
	*index_slot(tree, parent, function) = tree->count;
	return tree->count++;
}

/* The NODE_OTHER nearest to @parent, so that as many subtree totals as possible stay right. */
static uint32_t other(struct tree *tree, uint32_t parent)
{
	for (;; parent = tree->nodes[parent].parent) {
		uint32_t child = *index_slot(tree, parent, NODE_OTHER);

		if (!child)
			child = add(tree, parent, NODE_OTHER);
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

static uint32_t resolve(struct tree *tree, uint32_t parent, uint32_t function, bool guess)
{
	uint32_t child;

	if (tree->nodes[parent].function == NODE_OTHER)
		return parent;
	child = *index_slot(tree, parent, function);
	if (!child) {
		child = find_on_path(tree, parent, function);
		if (child) {
			tree->nodes[child].recursive = true;
			return child;
		}
		child = add(tree, parent, function);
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
		if (edge->child)
			edge[1] = edge[0];
		edge->child = resolve(tree, parent & ~TREE_GUESS, function, parent & TREE_GUESS);
		edge->key = key;
	}
	return edge->child;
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
		};
	}
	return 0;
}
