// SPDX-License-Identifier: GPL-2.0
#include "rig.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

void rig_bind(struct rig *rig, uint32_t function, bool return_probe)
{
	static const uint32_t tails[RIG_TAILS + 1] = { 0, 1, 2, 3, 4, 5, 6, 7, FUNCTION_UNTRACED };
	const struct binding binding = { .function = function,
					 .return_probe = return_probe,
					 .tails = tails,
					 .n_tails = ARRAY_SIZE(tails) };

	assert_int_equal(feed_bind(rig->feed, function, &binding), 0);
}

void rig_init(struct rig *rig, uint32_t n_functions)
{
	*rig = (struct rig){ .profile = profile_new(), .n_functions = n_functions };
	assert_non_null(rig->profile);
	rig->feed = feed_new(rig->profile);
	assert_non_null(rig->feed);
	assert_int_equal(profile_reserve(rig->profile, n_functions), 0);
	for (uint32_t i = 0; i < n_functions; i++)
		rig_bind(rig, i, false);
}

void rig_clear(struct rig *rig)
{
	snapshot_free(rig->snapshot);
	feed_free(rig->feed);
	profile_free(rig->profile);
}

const struct snapshot *rig_look(struct rig *rig)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	uint64_t tree_ns = 0, flat_ns = 0;

	assert_non_null(snapshot);
	snapshot_free(rig->snapshot);
	rig->snapshot = snapshot;
	assert_int_equal(ARRAY_RESERVE(&snapshot->functions, rig->n_functions), 0);
	snapshot->functions.count = rig->n_functions;
	assert_int_equal(profile_fill(rig->profile, snapshot, true), 0);
	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &snapshot->nodes.items[i];

		assert_true(node->parent == NODE_NO_PARENT || node->parent < i);
		assert_true(node->function == NODE_OTHER || node->function < rig->n_functions);
		tree_ns += node->self_ns;
	}
	for (uint32_t i = 0; i < rig->n_functions; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];

		assert_true(function->min_ns <= function->max_ns);
		assert_true(function->cut_calls <= function->timed_calls);
		assert_true(function->estimated_calls <= function->timed_calls);
		flat_ns += function->self_ns;
	}
	assert_int_equal(tree_ns, flat_ns);
	return snapshot;
}
