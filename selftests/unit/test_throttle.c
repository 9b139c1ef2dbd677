// SPDX-License-Identifier: GPL-2.0
/*
 * The direct engine's throttles, against a real process and its own counts. With the argument
 * "module", that is the way in.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "arch/stub.h"
#include "base/clock.h"
#include "process/memory.h"
#include "trap_subject.h"

#define FLIPS 600
/* Of a toggle's size: "int3" or "brk #0". */
#define BREAKPOINT (toggle_size == 1 ? 0xccU : 0xd4200000U)

static const struct engine *engine = &engine_direct;
static struct subject *subject;

static int start(void **state UNUSED)
{
	struct error error;

	if (engine->check(&error) < 0)
		fail_msg("%s", error.cause);
	subject = subject_new(engine);
	return 0;
}

/* Outside the module, only the program's own code is unhooked. */
static int start_as_library(void **state)
{
	start(state);
	subject->image->is_program = false;
	return 0;
}

static int start_as_program(void **state)
{
	start(state);
	subject->image->is_program = true;
	return 0;
}

static int stop(void **state UNUSED)
{
	subject_free(TAKE_PTR(subject));
	return 0;
}

static bool unhooks(void)
{
	return (subject->image->is_program && toggle_survives_copy()) ||
	       engine == &engine_direct_module;
}

static void ask_throttle(enum throttle throttle)
{
	struct probe *probes[OTHER + 1];

	for (int i = OUTER; i <= OTHER; i++) {
		probes[i] = &subject->probes[i];
		probes[i]->wanted_throttle = throttle;
	}
	engine->throttle(subject->attachment, probes, ARRAY_SIZE(probes));
}

static void set_throttle(enum throttle throttle)
{
	ask_throttle(throttle);
	for (int i = OUTER; i <= OTHER; i++)
		assert_int_equal(subject->probes[i].throttle, throttle);
}

static void assert_calls(uint64_t expected)
{
	for (int i = OUTER; i <= OTHER; i++) {
		struct probe *probe = &subject->probes[i];
		uint64_t calls;

		assert_int_equal(engine->peek(subject->attachment, &probe, 1, &calls), 0);
		assert_int_equal(calls, expected);
		assert_int_equal(subject_calls(subject, i), expected);
		assert_false(probe->missed);
	}
}

static void assert_round_adds(uint64_t counted, uint64_t timed)
{
	const uint64_t calls = subject_calls(subject, INNER);
	const struct tally before = subject_tally(subject);

	subject_ask(subject, 'r', 1);
	assert_calls(calls + counted);
	assert_int_equal(subject_tally(subject).events, before.events + timed * 2 * (OTHER + 1));
}

static uint64_t entry_of(int function)
{
	return subject->probes[function].function->windows[0].address + subject->image->bias;
}

/* Put @code at the entry of INNER, as a debugger would. Returns what was there. */
static uint32_t swap_entry(uint32_t code)
{
	struct error error;
	CLEANUP(close) int memory = memory_open(subject->process, &error);
	uint32_t old = 0;

	assert_int_equal(memory_read(memory, entry_of(INNER), &old, toggle_size), 0);
	assert_int_equal(memory_write(memory, entry_of(INNER), &code, toggle_size), 0);
	return old;
}

static void every_step_at_each_level(void **state UNUSED)
{
	static const enum throttle tour[] = { THROTTLE_COUNT, THROTTLE_OFF,   THROTTLE_NONE,
					      THROTTLE_OFF,   THROTTLE_COUNT, THROTTLE_NONE };

	for (enum probe_level level = PROBE_COUNT; level <= PROBE_TIME; level++) {
		subject_arm(subject, ROUND, level);
		for (size_t i = 0; i < ARRAY_SIZE(tour); i++) {
			set_throttle(tour[i]);
			assert_round_adds(tour[i] != THROTTLE_OFF,
					  level == PROBE_TIME && tour[i] == THROTTLE_NONE);
		}
	}
	assert_int_equal(subject_tally(subject).faults, 0);
}

static void arming_ends_a_throttle(void **state UNUSED)
{
	for (enum throttle throttle = THROTTLE_COUNT; throttle <= THROTTLE_OFF; throttle++) {
		pid_t child;

		subject_arm(subject, ROUND, PROBE_TIME);
		assert_round_adds(1, 1);
		set_throttle(throttle);
		subject_arm(subject, ROUND, PROBE_TIME);
		assert_round_adds(throttle == THROTTLE_COUNT, 0);
		subject_arm(subject, ROUND, PROBE_COUNT);
		assert_int_equal(subject->probes[INNER].throttle, THROTTLE_NONE);
		assert_round_adds(1, 0);
		set_throttle(throttle);
		subject_arm(subject, ROUND, PROBE_TIME);
		assert_round_adds(1, 1);
		set_throttle(throttle);
		child = (pid_t)subject_ask(subject, 'f', 5);
		assert_true(child > 0);
		subject_arm(subject, ROUND, PROBE_OFF);
		assert_int_equal(subject_patched(subject, subject->pid), 0);
		assert_round_adds(0, 0);
	}
}

static void flips_under_threads(void **state UNUSED)
{
	unsigned int seed = 1;
	pid_t child = 0;

	subject_arm(subject, ROUND, PROBE_TIME);
	subject_ask(subject, 's', 1);
	for (int i = 0; i < FLIPS; i++) {
		set_throttle(i % 2 ? THROTTLE_NONE : THROTTLE_COUNT);
		if (i % 100 == 0)
			sleep_ns(NS_PER_MS);
	}
	assert_calls((uint64_t)subject_ask(subject, 's', 0));

	subject_ask(subject, 's', 1);
	for (int i = 0; i < FLIPS; i++) {
		set_throttle((enum throttle)(rand_r(&seed) % (THROTTLE_OFF + 1)));
		if (i % 100)
			continue;
		kill(subject->pid, SIGSTOP);
		kill(subject->pid, SIGCONT);
		sleep_ns(NS_PER_MS);
	}
	subject_ask(subject, 's', 0);
	set_throttle(THROTTLE_OFF);
	child = (pid_t)subject_ask(subject, 'f', 100);
	assert_true(child > 0);
	subject_arm(subject, ROUND, PROBE_OFF);

	/* Children are restored when the attachment goes. */
	engine->detach(subject->attachment);
	assert_int_equal(subject_patched(subject, subject->pid), 0);
	assert_int_equal(subject_patched(subject, child), 0);
	assert_int_equal(engine->attach(subject->process, &subject->sink, &subject->attachment,
					&(struct error){}),
			 0);
	subject_finish(subject);
}

static void breakpoints_stay(void **state UNUSED)
{
	uint32_t hooked, off, original = 0;

	subject_arm(subject, ROUND, PROBE_TIME);
	memcpy(&original, subject->probes[INNER].function->windows[0].bytes, toggle_size);
	hooked = swap_entry(BREAKPOINT);
	set_throttle(THROTTLE_OFF);
	assert_int_equal(swap_entry(hooked), BREAKPOINT);
	assert_round_adds(0, 0);
	set_throttle(THROTTLE_NONE);
	assert_round_adds(1, 1);

	set_throttle(THROTTLE_OFF);
	off = swap_entry(BREAKPOINT);
	assert_int_equal(off, unhooks() ? original : hooked);
	ask_throttle(THROTTLE_NONE);
	assert_int_equal(subject->probes[INNER].throttle, unhooks() ? THROTTLE_OFF : THROTTLE_NONE);
	assert_int_equal(swap_entry(off), BREAKPOINT);
	set_throttle(THROTTLE_NONE);
	assert_round_adds(1, 1);
}

static void prices_outlive_the_process(void **state UNUSED)
{
	struct price price;

	subject_arm(subject, ROUND, PROBE_TIME);
	subject_ask(subject, 'r', 3);
	subject_finish(subject);
	ask_throttle(THROTTLE_OFF);
	assert_calls(3);
	price = engine->price(subject->attachment, &subject->probes[INNER]);
	print_message("timed %.1f ns, counted %.1f ns, off %.1f ns\n", price.timed_ns,
		      price.counted_ns, price.off_ns);
	assert_true(price.counted_ns > 0);
	assert_int_equal(price.off_ns == 0, unhooks());
}

#define BOTH(test)                                                        \
	{ #test "_in_the_program", test, start_as_program, stop, NULL },  \
	{                                                                 \
#test "_in_a_library", test, start_as_library, stop, NULL \
	}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		BOTH(every_step_at_each_level),	  BOTH(arming_ends_a_throttle),
		BOTH(flips_under_threads),	  BOTH(breakpoints_stay),
		BOTH(prices_outlive_the_process),
	};

	object_parser_main(argc, argv);
	if (argc > 1 && strcmp(argv[1], "module") == 0) {
		engine = &engine_direct_module;
		cmocka_set_test_filter("*_in_a_library");
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
