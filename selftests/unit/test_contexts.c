// SPDX-License-Identifier: GPL-2.0
/* Roots and call sites, in orders of events that a real program seldom shows. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "profile/internal.h"
#include "rig.h"

#define STACK 0x100000
#define FRAME 64
#define CODE_SIZE 0x100

static uint64_t code_of(uint32_t function)
{
	return UINT64_C(0x7f1234560000) + (uint64_t)function * CODE_SIZE;
}

static void treat(struct rig *rig, uint32_t function, struct treatment treatment)
{
	static const uint32_t tails[] = { 0, 1, 2 };
	const struct binding binding = { .function = function,
					 .treatment = treatment,
					 .address = code_of(function),
					 .size = CODE_SIZE,
					 .tails = tails,
					 .n_tails = ARRAY_SIZE(tails) };

	assert_int_equal(feed_bind(rig->feed, function, &binding), 0);
}

static void emit(struct rig *rig, uint64_t time_ns, uint32_t function, uint32_t code, uint64_t data)
{
	const struct event event = rig_event(time_ns, function, code, data);

	feed_events(rig->feed, 1, &event, 1);
}

/* 0 and the root 1 jump to each other, for longer than a chain is kept. Then 2 is called. */
static void test_root_within_a_chain(UNUSED void **state)
{
	const uint32_t jumps = 4 * CHAIN_MAX;
	CLEANUP(snapshot_free) struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, 3);
	profile_use_roots(rig.profile, true, false);
	treat(&rig, 1, (struct treatment){ .root = true });
	for (uint32_t i = 0; i < jumps; i++) {
		emit(&rig, i, i % 2, EVENT_ENTRY, STACK);
		emit(&rig, i + 1, i % 2, EVENT_TAIL_FIRST + (i + 1) % 2, STACK);
	}
	emit(&rig, jumps, 0, EVENT_ENTRY, STACK);
	emit(&rig, jumps + 1, 0, EVENT_EXIT, STACK);
	emit(&rig, jumps + 2, 2, EVENT_ENTRY, STACK);
	emit(&rig, jumps + 3, 2, EVENT_EXIT, STACK);
	assert_int_equal(tree_fill(&rig.profile->tree, snapshot), 0);
	assert_int_equal(snapshot->nodes.count, 2);
	for (uint32_t i = 0; i < 2; i++) {
		assert_int_equal(snapshot->nodes.items[i].function, 1 - i);
		assert_int_equal(snapshot->nodes.items[i].calls, jumps / 2);
		assert_int_equal(snapshot->nodes.items[i].self_ns, jumps / 2);
	}
}

/* 0 calls 1 from two places. The handler 2 comes between the first caller and its entry. */
static void call_from_two_places(struct rig *rig)
{
	emit(rig, 0, 0, EVENT_ENTRY, STACK);
	for (uint64_t i = 1; i <= 2; i++) {
		emit(rig, 10 * i, 1, EVENT_CALLER, code_of(0) + 8 * i);
		if (i == 1) {
			emit(rig, 11, 2, EVENT_CALLER, code_of(9));
			emit(rig, 11, 2, EVENT_ENTRY, STACK - 9 * FRAME);
			emit(rig, 12, 2, EVENT_EXIT, STACK - 9 * FRAME);
		}
		emit(rig, 10 * i + 3, 1, EVENT_ENTRY, STACK - FRAME);
		emit(rig, 10 * i + 4, 1, EVENT_EXIT, STACK - FRAME);
	}
	emit(rig, 30, 0, EVENT_EXIT, STACK);
}

static void test_call_sites(UNUSED void **state)
{
	static const uint32_t sites[] = { 0, 0, 8, 16 };
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, 3);
	for (uint32_t i = 0; i < 3; i++)
		treat(&rig, i, (struct treatment){ .captures = CAPTURE_BIT(CAPTURE_CALLER) });
	call_from_two_places(&rig);
	assert_int_equal(rig_look(&rig)->nodes.count, ARRAY_SIZE(sites));
	for (size_t i = 0; i < ARRAY_SIZE(sites); i++)
		assert_int_equal(rig.snapshot->nodes.items[i].site, sites[i]);
}

static void test_callers_of_another_session(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig = {};

	rig_init(&rig, 3);
	call_from_two_places(&rig);
	assert_int_equal(rig_look(&rig)->nodes.count, 3);
	assert_int_equal(rig.snapshot->nodes.items[2].calls, 2);
	assert_int_equal(rig.snapshot->nodes.items[2].site, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_root_within_a_chain),
		cmocka_unit_test(test_call_sites),
		cmocka_unit_test(test_callers_of_another_session),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
