// SPDX-License-Identifier: GPL-2.0
#include "export/order.h"

#include <string.h>

/* Something to sort: by group, then by falling weight, then by rising tie-breaker. */
struct ranked {
	uint64_t weight;
	uint32_t group;
	uint32_t tie;
	uint32_t index;
};

/* What order_tree() works out for a node. */
struct subtree {
	uint64_t total_ns;
	uint32_t size;
	uint32_t next_row; /* where its next child goes */
	uint32_t row;
};

int sort_key_parse(const char *text, enum sort_key *key, struct error *error)
{
	static const char *const names[] = { XTRACE_SORT_KEYS };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!text || strcmp(text, names[i]) == 0) {
			*key = (enum sort_key)i;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "sort by total, self, calls, p50, p99, max or name",
			 "'%s' is not a sort key", text);
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static uint64_t function_weight(const struct snapshot_function *function, enum sort_key key)
{
	switch (key) {
	case SORT_TOTAL:
		return snapshot_project(function, function->total_ns);
	case SORT_SELF:
		return snapshot_project(function, function->self_ns);
	case SORT_CALLS:
		return function->calls;
	case SORT_P50:
		return snapshot_percentile(function, 0.50);
	case SORT_P99:
		return snapshot_percentile(function, 0.99);
	case SORT_MAX:
		return function->max_ns;
	default:
		return 0;
	}
}

struct function_sort {
	const struct snapshot_function *functions;
	const uint64_t *weights;
	bool by_name;
};

static int compare_functions(const void *left, const void *right, void *data)
{
	const struct function_sort *sort = data;
	const uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	const struct snapshot_function *a = &sort->functions[i], *b = &sort->functions[j];
	int r = compare(sort->weights[j], sort->weights[i]);

	if (r == 0 && !sort->by_name)
		r = compare(b->calls, a->calls);
	if (r == 0)
		r = strcmp(a->label.name, b->label.name);
	return r ?: compare(i, j);
}

int order_functions(struct order *order, const struct snapshot *snapshot, enum sort_key key)
{
	const size_t count = snapshot->functions.count;
	CLEANUP(free) uint64_t *weights = calloc(count + 1, sizeof(*weights));
	struct function_sort sort = { snapshot->functions.items, weights, key == SORT_NAME };

	order->key = key;
	order->functions = calloc(count + 1, sizeof(*order->functions));
	if (!weights || !order->functions)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		order->functions[i] = i;
		weights[i] = function_weight(&snapshot->functions.items[i], key);
	}
	qsort_r(order->functions, count, sizeof(*order->functions), compare_functions, &sort);
	return 0;
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->group != b->group)
		return compare(a->group, b->group);
	if (a->weight != b->weight)
		return compare(b->weight, a->weight);
	return compare(a->tie, b->tie) ?: compare(a->index, b->index);
}

/* A node has no percentiles, so with those keys its function's place decides. */
static uint64_t node_weight(const struct snapshot_node *node, uint64_t total_ns, enum sort_key key)
{
	if (key == SORT_TOTAL)
		return total_ns;
	if (key == SORT_SELF)
		return node->self_ns;
	return key == SORT_CALLS ? node->calls : 0;
}

static void sum_subtrees(const struct snapshot *snapshot, struct subtree *subtrees)
{
	for (size_t i = snapshot->nodes.count; i-- > 0;) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];

		subtrees[i].total_ns += node->self_ns;
		subtrees[i].size++;
		if (node->parent != NODE_NO_PARENT) {
			subtrees[node->parent].total_ns += subtrees[i].total_ns;
			subtrees[node->parent].size += subtrees[i].size;
		}
	}
}

/*
 * @ranked has the roots first and then each node's children, by rising parent. So a parent is
 * placed before its children, and no recursion is needed however deep the tree.
 */
static void place_rows(const struct snapshot *snapshot, const struct ranked *ranked,
		       struct subtree *subtrees, struct xtrace_row *rows)
{
	struct subtree top = { .row = XTRACE_ROW_NONE };

	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[ranked[i].index];
		const bool is_root = node->parent == NODE_NO_PARENT;
		struct subtree *parent = is_root ? &top : &subtrees[node->parent];
		struct subtree *own = &subtrees[ranked[i].index];

		own->row = parent->next_row;
		own->next_row = own->row + 1;
		parent->next_row += own->size;
		rows[own->row] = (struct xtrace_row){
			.calls = node->calls,
			.total_ns = own->total_ns,
			.self_ns = node->self_ns,
			.parent = parent->row,
			.function = ranked[i].tie,
			.site = node->site,
			.depth = is_root ? 0 : rows[parent->row].depth + 1,
			.flags = (node->estimated ? XTRACE_ROW_ESTIMATED : 0) |
				 (node->recursive ? XTRACE_ROW_RECURSIVE : 0),
		};
	}
}

int order_tree(struct order *order, const struct snapshot *snapshot, enum sort_key key)
{
	const size_t count = snapshot->nodes.count;
	CLEANUP(free) uint32_t *places = calloc(snapshot->functions.count + 1, sizeof(*places));
	CLEANUP(free) struct subtree *subtrees = calloc(count + 1, sizeof(*subtrees));
	CLEANUP(free) struct ranked *ranked = calloc(count + 1, sizeof(*ranked));

	order->rows = calloc(count + 1, sizeof(*order->rows));
	if (!places || !subtrees || !ranked || !order->rows)
		return -ENOMEM;
	for (uint32_t i = 0; i < snapshot->functions.count; i++)
		places[order->functions[i]] = i;
	sum_subtrees(snapshot, subtrees);
	for (size_t i = 0; snapshot->inverted_totals && i < count; i++)
		subtrees[i].total_ns = snapshot->inverted_totals[i];
	for (uint32_t i = 0; i < count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];

		ranked[i] = (struct ranked){
			.weight = node_weight(node, subtrees[i].total_ns, key),
			.group = node->parent == NODE_NO_PARENT ? 0 : node->parent + 1,
			.tie = node->function == NODE_OTHER ? XTRACE_ROW_NONE :
							      places[node->function],
			.index = i,
		};
	}
	qsort(ranked, count, sizeof(*ranked), compare_ranked);
	place_rows(snapshot, ranked, subtrees, order->rows);
	return 0;
}

void order_clear(struct order *order)
{
	free(order->functions);
	free(order->rows);
	*order = (struct order){};
}
