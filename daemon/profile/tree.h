/* SPDX-License-Identifier: GPL-2.0 */
/* The calling contexts of a profile. No function occurs twice on a path from the root. */
#pragma once

#include "base/map.h"
#include "profile/snapshot.h"

/* Past the first cap only NODE_OTHER nodes are made; past the second, callers share them. */
#define TREE_NAMED_MAX 1100000U
#define TREE_NODES_MAX 1200000U

/* Stands above the outermost calls, takes those outside every root, and is in no snapshot. */
#define TREE_ROOT 0U
/* Added to a parent's index when it may not be the true caller. */
#define TREE_GUESS (1U << 31)

#define TREE_CACHE_BITS 15

struct node {
	uint64_t calls;
	uint64_t self_ns;
	uint32_t function;
	uint32_t parent : 30;
	uint32_t estimated : 1;
	uint32_t recursive : 1;
};

/* An answer of tree_child(). The marks that it sets are permanent, so a hit can skip them. */
struct edge {
	uint64_t key;
	uint32_t child;
};

struct tree {
	struct node *nodes;
	uint32_t *sites; /* of each node; apart, since the fast path has no use for them */
	uint32_t count, capacity;
	uint32_t *index; /* nodes by parent, function and site, with linear probing; 0 is free */
	uint32_t index_bits;
	struct edge *cache; /* an edge is in the slot of its hash, or the next */
	struct map roots;   /* by function + 1 */
	bool rooted;	    /* only what runs beneath a root gets a node */
	uint32_t early;	    /* nodes below this index were made before that */
};

int tree_init(struct tree *tree);
void tree_clear(struct tree *tree);

static inline uint64_t edge_key(uint32_t parent, uint32_t function)
{
	return (uint64_t)function << 32 | parent;
}

static inline size_t edge_hash(uint64_t key, uint32_t bits)
{
	return key * UINT64_C(0x9e3779b97f4a7c15) >> 1 >> (63 - bits);
}

/* The node for a call of @function under @parent. It cannot fail, but may move the nodes. */
uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function);

/* The same for a call that returns to offset @site of @parent's function; 0 if that is unknown. */
uint32_t tree_child_at(struct tree *tree, uint32_t parent, uint32_t function, uint32_t site);

bool tree_is_root(const struct tree *tree, uint32_t function);

/* From now on, give nodes only to the roots and what runs beneath them. */
void tree_keep_to_roots(struct tree *tree);

/* These return 0 or -ENOMEM. */
int tree_add_root(struct tree *tree, uint32_t function);
int tree_fill(const struct tree *tree, struct snapshot *snapshot);
/* Add to the roots of the new tree @to those of @from, and then all that @from has beneath any. */
int tree_graft(struct tree *to, const struct tree *from);
