// SPDX-License-Identifier: GPL-2.0
/* The aggregator at its limits, under forged events, and its histograms. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "profile/internal.h"
#include "rig.h"

#define STACK 0x7f00000000ULL

static void emit(struct rig *rig, uint64_t time_ns, uint32_t function, uint32_t code,
		 uint64_t depth)
{
	const struct event event = rig_event(time_ns, function, code, STACK - depth * 64);

	feed_events(rig->feed, 1, &event, 1);
}

static const struct snapshot_function *recurse(struct rig *rig, uint64_t depth)
{
	rig_init(rig, 1);
	for (uint64_t i = 0; i < depth; i++)
		emit(rig, i, 0, EVENT_ENTRY, i);
	for (uint64_t i = 0; i < depth; i++)
		emit(rig, depth + i, 0, EVENT_EXIT, depth - 1 - i);
	return rig_look(rig)->functions.items;
}

static void test_deep_recursion(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *function = recurse(&rig, 10000);

	assert_int_equal(function->timed_calls, 10000);
	assert_int_equal(function->total_ns, 19999);
	assert_int_equal(function->self_ns, 19999);
	assert_int_equal(rig.snapshot->nodes.count, 1);
}

static void test_depth_cap(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *function = recurse(&rig, DEPTH_MAX + 9);

	assert_int_equal(function->timed_calls, DEPTH_MAX - 1);
	assert_int_equal(rig.snapshot->lost_events, 10);
	assert_int_equal(function->min_ns, 21);
	assert_int_equal(function->total_ns, 2 * (DEPTH_MAX + 9) - 1);
}

/* Functions 0 and 1 take turns, and function 2 runs once, long after the chain is full. */
static void test_long_chain(UNUSED void **state)
{
	const uint64_t length = 1000000, late = 500000;
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *functions;
	uint32_t function = 0;

	rig_init(&rig, 3);
	emit(&rig, 0, 0, EVENT_ENTRY, 0);
	for (uint64_t i = 1; i < length; i++) {
		const uint32_t next = i == late ? 2 : i % 2;

		emit(&rig, i, function, EVENT_TAIL_FIRST + next, 0);
		emit(&rig, i, next, EVENT_ENTRY, 0);
		function = next;
	}
	emit(&rig, length, function, EVENT_EXIT, 0);
	functions = rig_look(&rig)->functions.items;
	assert_true(rig.profile->thread_bytes < 1 << 20);
	assert_int_equal(rig.snapshot->nodes.count, 3);
	assert_int_equal(rig.snapshot->nodes.items[1].calls, length / 2);
	assert_int_equal(functions[0].timed_calls, CHAIN_MAX / 2);
	assert_int_equal(functions[0].min_ns, length - CHAIN_MAX + 2);
	assert_int_equal(functions[0].total_ns, length);
	assert_int_equal(functions[1].total_ns, length - 1);
	assert_int_equal(functions[1].self_ns, length / 2);
	assert_int_equal(functions[1].min_ns, 1);
	assert_int_equal(functions[2].total_ns, length - late);
}

static void test_parking_cap(UNUSED void **state)
{
	const uint64_t count = PARKED_MAX + 5;
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, 2);
	for (uint64_t i = 0; i < count; i++)
		emit(&rig, 0, 0, EVENT_ENTRY, count - i);
	emit(&rig, 0, 1, EVENT_EXIT, 0);
	for (uint64_t i = 0; i < count; i++)
		emit(&rig, 7, 0, EVENT_EXIT, count - i);
	assert_int_equal(rig_look(&rig)->functions.items[0].timed_calls, PARKED_MAX);
	assert_int_equal(rig.snapshot->functions.items[0].unwound_calls, 5);
}

static void test_thread_cap(UNUSED void **state)
{
	const struct event entry = rig_event(0, 0, EVENT_ENTRY, STACK);
	const struct event leave = rig_event(9, 0, EVENT_EXIT, STACK);
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, 1500);
	for (uint64_t thread = 0; thread < THREADS_MAX + 3; thread++)
		feed_events(rig.feed, thread, &entry, 1);
	for (uint64_t thread = THREADS_MAX + 3; thread--;)
		feed_events(rig.feed, thread, &leave, 1);
	assert_int_equal(rig_look(&rig)->functions.items[0].timed_calls, THREADS_MAX);
	assert_int_equal(rig.snapshot->lost_events, 3);
}

static void test_tree_cap(UNUSED void **state)
{
	const uint32_t width = 1100;
	CLEANUP(rig_clear) struct rig rig = {};
	uint64_t now = 0, calls = 0, other_calls = 0;

	rig_init(&rig, 2 * width);
	for (uint32_t outer = 0; outer < width; outer++) {
		emit(&rig, now, outer, EVENT_ENTRY, 0);
		for (uint32_t inner = width; inner < 2 * width; inner++) {
			emit(&rig, now, inner, EVENT_ENTRY, 1);
			emit(&rig, ++now, inner, EVENT_EXIT, 1);
		}
		emit(&rig, now, outer, EVENT_EXIT, 0);
	}
	rig_look(&rig);
	for (size_t i = 0; i < rig.snapshot->nodes.count; i++) {
		const struct snapshot_node *node = &rig.snapshot->nodes.items[i];

		calls += node->calls;
		other_calls += node->function == NODE_OTHER ? node->calls : 0;
	}
	/* One under the caller that was open when the tree filled, and one at the top. */
	assert_int_equal(rig.snapshot->nodes.count, TREE_NAMED_MAX + 2);
	assert_int_equal(calls, width * (width + 1));
	assert_int_equal(other_calls, calls - TREE_NAMED_MAX);
	assert_int_equal(rig.snapshot->functions.items[2 * width - 1].total_ns, width);
}

static struct event forge(struct rig *rig, unsigned int *seed, uint64_t *now)
{
	static const uint32_t codes[] = { 0, 0, 0, 0, 1, 1, 1, 2, 3, 5, 8, 9, 10, 16, 63 };
	static const uint64_t stacks[] = { 128, 1 << 16, 1ULL << 31, 1ULL << 39,
					   (1ULL << 40) - 64 };
	const uint64_t stack = stacks[rand_r(seed) % 4 ? 0 : rand_r(seed) % ARRAY_SIZE(stacks)];
	const uint64_t noise = (uint64_t)rand_r(seed) * 0x9e3779b97f4a7c15;
	const uint32_t function = rand_r(seed) % 5;
	const uint32_t code = codes[rand_r(seed) % ARRAY_SIZE(codes)];
	struct event event = rig_event(*now += 10, function, code, stack - rand_r(seed) % 4 * 64);

	switch (rand_r(seed) % 300) {
	case 0:
		event.word = noise;
		break;
	case 1:
		event.time_ns = noise | 1ULL << 62;
		break;
	case 2:
		event.time_ns -= 100;
		break;
	case 3:
		feed_loss(rig->feed, 1, 1);
		break;
	case 4:
		feed_unbind(rig->feed, function);
		break;
	case 5:
	case 6:
	case 7:
		rig_bind(rig, function % 4, noise & 1);
		break;
	case 8:
		feed_thread_end(rig->feed, 1);
		break;
	default:
		break;
	}
	return event;
}

static void test_forged_events(UNUSED void **state)
{
	for (unsigned int round = 0; round < 100; round++) {
		const uint64_t count = 5000;
		CLEANUP(rig_clear) struct rig rig = {};
		unsigned int seed = round;
		uint64_t now = 1000;

		rig_init(&rig, 4);
		for (uint64_t i = 0; i < count; i += 4) {
			struct event batch[4];

			for (size_t b = 0; b < ARRAY_SIZE(batch); b++)
				batch[b] = forge(&rig, &seed, &now);
			feed_events(rig.feed, 1, batch, ARRAY_SIZE(batch));
		}
		rig_look(&rig);
		for (uint32_t i = 0; i < rig.n_functions; i++) {
			const struct snapshot_function *function =
				&rig.snapshot->functions.items[i];

			assert_true(function->timed_calls <= count &&
				    function->unwound_calls <= count);
			assert_true(function->max_ns <= now && function->self_ns <= now);
			assert_true(function->total_ns <= function->timed_calls * function->max_ns);
		}
		feed_thread_end(rig.feed, 1);
		assert_int_equal(rig.profile->thread_bytes, 0);
	}
}

static void test_buckets_tile_every_value(UNUSED void **state)
{
	uint64_t next = 0;

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		assert_int_equal(histogram_low(i), next);
		assert_int_equal(histogram_index(next), i);
		assert_int_equal(histogram_index(histogram_high(i)), i);
		next = histogram_high(i) + 1;
	}
	assert_int_equal(next, 0);
}

/* The Nth shortest call takes N squared. */
static void test_percentiles(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *function;
	uint64_t now = 0;

	rig_init(&rig, 2);
	for (uint64_t n = 1000; n; n--) {
		emit(&rig, now, 0, EVENT_ENTRY, 0);
		emit(&rig, now += n * n, 0, EVENT_EXIT, 0);
	}
	function = rig_look(&rig)->functions.items;
	for (uint64_t n = 1; n <= 1000; n++)
		assert_in_range(snapshot_percentile(function, (double)n / 1000), n * n - n * n / 50,
				n * n + n * n / 50);
	assert_int_equal(snapshot_percentile(function, 0), 1);
	assert_int_equal(snapshot_percentile(function, 1), 1000000);
	assert_int_equal(snapshot_percentile(function + 1, 0.5), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_deep_recursion),
		cmocka_unit_test(test_depth_cap),
		cmocka_unit_test(test_long_chain),
		cmocka_unit_test(test_parking_cap),
		cmocka_unit_test(test_thread_cap),
		cmocka_unit_test(test_tree_cap),
		cmocka_unit_test(test_forged_events),
		cmocka_unit_test(test_buckets_tile_every_value),
		cmocka_unit_test(test_percentiles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
