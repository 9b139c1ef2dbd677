// SPDX-License-Identifier: GPL-2.0
/* The events of captures, word for word, against a program's own arguments and results. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "../captures/calls.h"
#include "engine/reader.h"
#include "engine/site_captures.h"
#include "piped.h"

#define WORDS_MAX 128
#define RESULT CAPTURE_BIT(CAPTURE_RESULT)
#define CALLER CAPTURE_BIT(CAPTURE_CALLER)
#define ALL (ARGUMENT_CAPTURES | RESULT | CALLER)

struct run {
	const struct engine *engine;
	struct piped target;
	struct process *process;
	struct image *image;
	struct attachment *attachment;
	struct probe probe;
	struct sink sink;
	uint64_t words[WORDS_MAX], lost, calls;
	size_t count, checked;
};

static void on_events(struct sink *sink, uint64_t thread UNUSED, const struct event *events,
		      size_t count)
{
	struct run *run = CONTAINER_OF(sink, struct run, sink);

	for (size_t i = 0; i < count && run->count < WORDS_MAX; i++)
		run->words[run->count++] = events[i].word;
}

static void on_loss(struct sink *sink, uint64_t thread UNUSED, uint64_t count)
{
	CONTAINER_OF(sink, struct run, sink)->lost += count;
}

static void on_thread_end(struct sink *sink UNUSED, uint64_t thread UNUSED)
{
}

static void succeed(int result, const struct error *error)
{
	if (result < 0)
		fail_msg("%s", error->cause);
}

static void ask(const struct run *run, struct answer *answers)
{
	assert_int_equal(write(run->target.input, "", 1), 1);
	for (int i = 0; i < CALLS; i++)
		assert_int_equal(read(run->target.output, answers + i, sizeof(*answers)),
				 sizeof(*answers));
}

static void spawn(struct run *run, const char *kind)
{
	CLEANUP(free) char *name = NULL;

	assert_true(asprintf(&name, "captures/%s", kind) > 0);
	run->target = piped_spawn(name);
}

static void attach(struct run *run)
{
	CLEANUP(maps_clear) struct maps maps = {};
	CLEANUP(strings_clear) struct strings patterns = {};
	CLEANUP(array_free) struct selection selection = {};
	const struct strings none = {};
	const struct selector selector = { .patterns = &patterns, .excludes = &none };
	struct probe *probe = &run->probe;
	struct error error;
	bool matched = false;

	succeed(process_open(run->target.pid, &run->process, &error), &error);
	succeed(maps_read(run->process, &maps, &error), &error);
	for (size_t i = 0; i < maps.list.count && !run->image; i++)
		if (maps.list.items[i].executable && strstr(maps.list.items[i].path, "/captures/"))
			succeed(image_open(run->process, &maps.list.items[i], &run->image, &error),
				&error);
	if (!run->image)
		abort();
	assert_int_equal(strings_add(&patterns, "mix"), 0);
	succeed(object_select(run->image->object, &selector, &selection, &matched, &error), &error);
	assert_int_equal(selection.count, 1);
	probe->image = run->image;
	probe->function = selection.items[0];
	run->sink = (struct sink){ on_events, on_loss, on_thread_end };
	succeed(run->engine->attach(run->process, &run->sink, &run->attachment, &error), &error);
	succeed(run->engine->number(run->attachment, &probe, 1, &error), &error);
}

static void arm(struct run *run, enum probe_level level, uint8_t captures)
{
	struct probe *probe = &run->probe;
	struct error error;

	probe->wanted = level;
	probe->wanted_captures = captures;
	succeed(run->engine->arm(run->attachment, &probe, 1, &error), &error);
	assert_null(probe->refusal);
	assert_int_equal(probe->level, level);
}

static void expect(struct run *run, uint32_t code, uint64_t data)
{
	assert_true(run->checked < run->count);
	assert_int_equal(run->words[run->checked++],
			 event_word(data, event_tag(run->probe.number, code)));
}

static void expect_capture(struct run *run, uint64_t capture, uint64_t value)
{
	if (!(run->probe.captures & CAPTURE_BIT(capture)))
		return;
	if (value >> 32)
		expect(run, EVENT_VALUE_HIGH, value >> 32);
	expect(run, EVENT_VALUE, capture << 32 | (uint32_t)value);
}

static void check_round(struct run *run, const struct answer *untraced)
{
	struct probe *probe = &run->probe;
	struct answer answers[CALLS];
	uint64_t calls;

	ask(run, answers);
	run->engine->flush(run->attachment);
	for (int i = 0; i < CALLS; i++) {
		uint64_t sp;

		assert_int_equal(answers[i].result, untraced[i].result);
		/* A return probe swaps the address that the function sees. */
		if (probe->exits == EXITS_SITE)
			assert_int_equal(answers[i].caller, untraced[i].caller);
		if (probe->captures & CALLER)
			expect(run, EVENT_CALLER, answers[i].caller);
		sp = run->words[run->checked] >> EVENT_TAG_BITS;
		expect(run, EVENT_ENTRY, sp);
		for (unsigned int j = 0; j < CAPTURE_ARGUMENTS; j++)
			expect_capture(run, j, (uint64_t)arguments[i][j]);
		expect_capture(run, CAPTURE_RESULT, answers[i].result);
		expect(run, EVENT_EXIT, sp);
	}
	assert_int_equal(run->checked, run->count);
	assert_int_equal(run->lost, 0);
	reader_lock();
	run->count = run->checked = 0;
	reader_unlock();
	assert_int_equal(run->engine->count(run->attachment, &probe, 1, &calls), 0);
	assert_int_equal(calls, run->calls += CALLS);
}

static void check(const struct engine *engine, const char *kind, enum exit_style exits,
		  uint8_t possible)
{
	static const uint8_t wishes[] = { ALL, 0, CAPTURE_BIT(3), RESULT, CALLER, 0x2a, ALL };
	static struct run run;
	struct answer untraced[CALLS];
	struct error error;
	int status;

	if (engine->check(&error) < 0) {
		print_message("no %s engine here: %s\n", engine->name, error.cause);
		skip();
	}
	run = (struct run){ .engine = engine, .probe.exits = exits };
	spawn(&run, kind);
	ask(&run, untraced);
	attach(&run);
	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++) {
		arm(&run, PROBE_TIME, wishes[i]);
		if (run.probe.captures != (wishes[i] & possible))
			fail_msg("%s: captures %#x for %#x", kind, run.probe.captures, wishes[i]);
		check_round(&run, untraced);
	}
	arm(&run, PROBE_OFF, 0);
	assert_int_equal(run.probe.captures, 0);
	engine->detach(run.attachment);
	close(run.target.input);
	close(run.target.output);
	assert_int_equal(waitpid(run.target.pid, &status, 0), run.target.pid);
	assert_int_equal(status, 0);
	image_free(run.image);
	process_free(run.process);
}

static void direct(void **state UNUSED)
{
	check(&engine_direct, "xray", EXITS_SITE, ALL);
	check(&engine_direct, "plain", EXITS_SITE, ALL);
	check(&engine_direct, "early", EXITS_SITE, ALL);
	check(&engine_direct, "patchable", EXITS_SITE, ALL);
	check(&engine_direct, "mcount", EXITS_SITE, RESULT | CALLER);
}

static void bpf(void **state UNUSED)
{
	check(&engine_bpf, "xray", EXITS_SITE, ALL);
	check(&engine_bpf, "xray", EXITS_RETURN, ARGUMENT_CAPTURES | RESULT);
	check(&engine_bpf, "early", EXITS_SITE, ALL);
	check(&engine_bpf, "patchable", EXITS_SITE, ALL);
	check(&engine_bpf, "mcount", EXITS_SITE, ALL);
	check(&engine_bpf, "plain", EXITS_SITE, ALL);
}

static void unsure_values_are_left_out(void **state UNUSED)
{
	struct site sites[] = {
		{ .address = 100, .trap_address = 103, .role = SITE_ENTRY },
		{ .address = 120, .trap_address = 117, .role = SITE_EXIT },
	};
	const struct function function = {
		.address = 100, .origin = ORIGIN_PLAIN, .sites = sites, .n_sites = 2
	};
	struct probe probe = { .function = &function,
			       .wanted = PROBE_TIME,
			       .wanted_captures = ALL };

	assert_int_equal(site_captures(&probe, AT_SITES), ALL);
	assert_int_equal(site_captures(&probe, AT_TRAPS), CALLER);
	sites[1].role = SITE_TAIL;
	assert_int_equal(site_captures(&probe, AT_SITES), ARGUMENT_CAPTURES | CALLER);
	probe.wanted = PROBE_COUNT;
	assert_int_equal(site_captures(&probe, AT_SITES), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(direct),
		cmocka_unit_test(bpf),
		cmocka_unit_test(unsure_values_are_left_out),
	};

	object_parser_main(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
