// SPDX-License-Identifier: GPL-2.0
/* Captured values among the other events, and histograms that merge over processes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "profile/internal.h"
#include "rig.h"
#include "store/recording.h"

#define STACK 0x7f00000000ULL
#define WANTED (CAPTURE_BIT(0) | CAPTURE_BIT(CAPTURE_RESULT))

static void init(struct rig *rig, uint32_t n_functions)
{
	rig_init(rig, n_functions);
	for (uint32_t i = 0; i < n_functions; i++) {
		const struct binding binding = { .function = i, .treatment.captures = WANTED };

		assert_int_equal(feed_bind(rig->feed, i, &binding), 0);
	}
}

static struct event low(uint32_t function, uint64_t capture, uint32_t bits)
{
	return rig_event(0, function, EVENT_VALUE, capture << 32 | bits);
}

static void emit(struct rig *rig, struct event event)
{
	feed_events(rig->feed, 1, &event, 1);
}

static void assert_value(const struct snapshot_function *function, size_t index, uint32_t capture,
			 uint64_t value, uint64_t calls)
{
	assert_true(index < function->values.count);
	assert_int_equal(function->values.items[index].capture, capture);
	assert_int_equal(function->values.items[index].value, value);
	assert_int_equal(function->values.items[index].calls, calls);
}

static void test_among_other_events(UNUSED void **state)
{
	const struct event events[] = {
		rig_event(0, 0, EVENT_CALLER, STACK),
		rig_event(10, 0, EVENT_ENTRY, STACK),
		rig_event(0, 0, EVENT_VALUE_HIGH, 0x80000000),
		/* A signal handler calls the same function. */
		rig_event(11, 0, EVENT_ENTRY, STACK - 512),
		low(0, 0, 5),
		rig_event(12, 0, EVENT_EXIT, STACK - 512),
		low(0, 0, 7),
		low(0, 1, 8), /* another session's */
		rig_event(13, 0, EVENT_LOOP, STACK),
		rig_event(0, 0, EVENT_CALLER, 0x401000),
		rig_event(14, 0, EVENT_ENTRY, STACK),
		low(0, 0, 9), /* of no call */
		rig_event(15, 0, EVENT_TAIL_UNKNOWN, STACK),
		rig_event(16, 1, EVENT_CALLER, 0x401000),
		rig_event(17, 1, EVENT_ENTRY, STACK),
		low(1, CAPTURE_RESULT, UINT32_MAX),
		low(1, 200, 1),
		rig_event(30, 1, EVENT_EXIT, STACK),
	};
	CLEANUP(snapshot_free) struct snapshot *copy = NULL;
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *functions;
	CLEANUP(close) int fd = -1;
	struct error error = {};

	init(&rig, 2);
	feed_events(rig.feed, 1, events, ARRAY_SIZE(events));
	feed_loss(rig.feed, 1, 1);
	emit(&rig, low(1, 0, 3)); /* may lack its upper half */
	rig_look(&rig);
	rig.snapshot->functions.items[0].calls = 2;
	rig.snapshot->functions.items[1].calls = 1;
	assert_int_equal(recording_write(rig.snapshot, &fd, &error), 0);
	assert_int_equal(recording_read(fd, &copy, &error), 0);
	functions = copy->functions.items;
	assert_int_equal(functions[0].timed_calls, 2);
	assert_int_equal(functions[0].total_ns, 20);
	assert_int_equal(functions[0].self_ns, 7);
	assert_int_equal(functions[1].total_ns, 13);
	assert_int_equal(functions[0].values.count, 2);
	assert_value(functions, 0, 0, 5, 1);
	assert_value(functions, 1, 0, 0x8000000000000007, 1);
	assert_int_equal(functions[1].values.count, 1);
	assert_value(functions + 1, 0, CAPTURE_RESULT, UINT32_MAX, 1);
}

/* A signal handler leaves by longjmp between the two halves of a value. */
static void test_half_left_behind(UNUSED void **state)
{
	const struct event events[] = {
		rig_event(10, 0, EVENT_ENTRY, STACK), rig_event(0, 0, EVENT_VALUE_HIGH, 0x7fff),
		rig_event(20, 0, EVENT_ENTRY, STACK), low(0, 0, 5),
		rig_event(30, 0, EVENT_EXIT, STACK),
	};
	CLEANUP(rig_clear) struct rig rig = {};

	init(&rig, 1);
	feed_events(rig.feed, 1, events, ARRAY_SIZE(events));
	assert_value(rig_look(&rig)->functions.items, 0, 0, 5, 1);
}

/* One value is every tenth from halfway on, and all the others differ. */
static void test_too_many_values(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *function;
	uint64_t sum = 0;

	init(&rig, 1);
	for (uint32_t i = 1; i <= 20000; i++)
		emit(&rig, low(0, 0, i > 10000 && i % 10 == 0 ? 0 : i));
	function = rig_look(&rig)->functions.items;
	assert_int_equal(function->values.count, VALUES_MAX);
	assert_value(function, 0, 0, 0, 1000);
	assert_in_range(function->values.items->doubt, 1, 20000 / VALUES_MAX);
	for (size_t i = 0; i < function->values.count; i++)
		sum += function->values.items[i].calls + function->values.items[i].doubt;
	assert_int_equal(sum, 20000);
}

static void test_too_many_tables(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *functions;

	init(&rig, VALUE_TABLES_MAX + 1);
	for (uint32_t i = 0; i < 10 * (VALUE_TABLES_MAX + 1); i++)
		emit(&rig, low(i / 10, 0, i));
	functions = rig_look(&rig)->functions.items;
	assert_int_equal(functions[VALUE_TABLES_MAX - 1].values.count, 10);
	assert_int_equal(functions[VALUE_TABLES_MAX].values.count, VALUES_PAST_CAP);
}

/* The nth shortest call takes n cubed; five processes have a fifth of that range each. */
static void test_merged_percentiles(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};
	const struct snapshot_function *function;
	uint64_t time_ns = 0;

	rig_init(&rig, 1);
	for (uint64_t n = 1; n <= 1000; n++) {
		const struct event call[] = { rig_event(time_ns, 0, EVENT_ENTRY, STACK),
					      rig_event(time_ns + n * n * n, 0, EVENT_EXIT,
							STACK) };

		feed_events(rig.feed, ((n - 1) / 200 + 1) << 32 | 1, call, 2);
		time_ns = n % 5 ? call[1].time_ns : 0;
		if (!time_ns)
			feed_thread_end(rig.feed, ((n - 1) / 200 + 1) << 32 | 1);
	}
	function = rig_look(&rig)->functions.items;
	assert_int_equal(rig.snapshot->shares.count, 5);
	assert_int_equal(function->timed_calls, 1000);
	for (uint64_t n = 1; n <= 1000; n++)
		assert_in_range(snapshot_percentile(function, (double)n / 1000),
				n * n * n - n * n * n / 50, n * n * n + n * n * n / 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_among_other_events), cmocka_unit_test(test_half_left_behind),
		cmocka_unit_test(test_too_many_values),	   cmocka_unit_test(test_too_many_tables),
		cmocka_unit_test(test_merged_percentiles),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
