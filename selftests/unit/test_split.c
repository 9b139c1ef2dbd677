// SPDX-License-Identifier: GPL-2.0
/* The split by process and by object, from events to JSON by way of a recording. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <json.h>
#include <string.h>

#include "base/io.h"
#include "export/export.h"
#include "profile/arithmetic.h"
#include "profile/internal.h"
#include "rig.h"
#include "store/recording.h"

DEFINE_CLEANUP(json_object *, json_object_put)

#define SP 0x7f0000
#define GONE ((1U << THREAD_PID_BITS) - 1)

static void make_calls(struct rig *rig, uint32_t pid, uint32_t function, int count, uint64_t ns)
{
	static uint64_t time_ns;

	while (count--) {
		const struct event events[] = { rig_event(time_ns, function, EVENT_ENTRY, SP),
						rig_event(time_ns + ns, function, EVENT_EXIT, SP) };

		feed_events(rig->feed, (uint64_t)pid << 32 | 1, events, ARRAY_SIZE(events));
		time_ns += ns;
	}
}

/* The last function has an object of its own. The last of @calls serves for the rest. */
static struct snapshot *look(struct rig *rig, const uint64_t *calls, size_t n_calls)
{
	const uint32_t count = rig->n_functions;

	rig_look(rig);
	for (uint32_t i = 0; i < count; i++) {
		struct snapshot_function *function = &rig->snapshot->functions.items[i];
		const struct label label = { .name = "f", .object = i + 1 < count ? "/a" : "/b" };

		assert_int_equal(label_copy(&function->label, &label), 0);
		function->calls = calls[MIN(i, n_calls - 1)];
		function->exact = true;
	}
	return rig->snapshot;
}

static json_object *rows_in(int recording, const char *name, enum sort_key key)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	CLEANUP(json_object_put) json_object *report = NULL;
	CLEANUP(free) char *text = NULL;
	CLEANUP(close) int fd = -1;
	const struct export_format *format;
	struct error error;

	assert_int_equal(recording_read(recording, &snapshot, &error), 0);
	assert_int_equal(export_format_find(name, &format, &error), 0);
	assert_int_equal(
		format->write(snapshot, &(struct export_options){ .sort = key }, &fd, &error), 0);
	assert_int_equal(read_all(fd, SIZE_MAX, &text, NULL), 0);
	report = json_tokener_parse(text);
	assert_non_null(report);
	return json_object_get(json_object_object_get(report, "rows"));
}

static json_object *rows_of(struct snapshot *snapshot, const char *name, enum sort_key key)
{
	CLEANUP(close) int fd = -1;
	struct error error;

	snapshot_settle(snapshot);
	assert_int_equal(recording_write(snapshot, &fd, &error), 0);
	return rows_in(fd, name, key);
}

/* @expected has the field of each row, between commas. */
static void assert_column(json_object *rows, const char *key, const char *expected)
{
	char text[1024] = "", *end = text;

	for (size_t i = 0; i < json_object_array_length(rows); i++) {
		json_object *value =
			json_object_object_get(json_object_array_get_idx(rows, i), key);

		end = stpcpy(stpcpy(end, i ? "," : ""), json_object_get_string(value) ?: "-");
	}
	assert_string_equal(text, expected);
}

static void test_events_tell_the_process(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	CLEANUP(json_object_put) json_object *rows = NULL, *lossy = NULL, *early = NULL;

	rig_init(&rig, 1);
	make_calls(&rig, (uint32_t)getpid(), 0, 5, 10);
	make_calls(&rig, GONE, 0, 3, 20);
	make_calls(&rig, 0, 0, 1, 30);
	rows = rows_of(look(&rig, (uint64_t[]){ 9 }, 1), "by-pid", SORT_TOTAL);
	assert_column(rows, "kind", "process,process,interrupts");
	assert_column(rows, "command", "-,test_split,-");
	assert_column(rows, "calls", "3,5,1");
	assert_column(rows, "total_ns", "60,50,30");
	assert_column(rows, "p50_ns", "20,10,30");
	assert_column(rows, "exact", "true,true,true");
	assert_int_equal(rig.snapshot->functions.items[0].total_ns, 140);

	early = rows_of(look(&rig, (uint64_t[]){ 7 }, 1), "by-pid", SORT_MAX);
	assert_column(early, "calls", "1,3,3");
	assert_column(early, "exact", "false,false,false");

	feed_loss(rig.feed, THREAD_ALL, 8);
	lossy = rows_of(look(&rig, (uint64_t[]){ 13 }, 1), "by-pid", SORT_CALLS);
	assert_column(lossy, "kind", "process,unattributed,process,interrupts");
	assert_column(lossy, "calls", "5,4,3,1");
	assert_column(lossy, "exact", "false,true,false,false");
	assert_column(lossy, "reason",
		      "-,all processes share one counter, and events were lost,-,-");
}

static void test_own_counters_and_a_reused_pid(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	CLEANUP(json_object_put) json_object *rows = NULL;
	uint32_t first, second;

	rig_init(&rig, 1);
	first = profile_owner(rig.profile, (uint32_t)getpid());
	assert_int_equal(profile_owner(rig.profile, (uint32_t)getpid()), first);
	rig.profile->owners.items[first].start--;
	second = profile_owner(rig.profile, (uint32_t)getpid());
	feed_own(rig.feed, second);
	make_calls(&rig, 77, 0, 2, 10);
	feed_loss(rig.feed, THREAD_ALL, 8);
	profile_count(rig.profile, first, 0, 3, NULL);
	profile_count(rig.profile, second, 0, 1, NULL);
	profile_count(rig.profile, second, 0, 5, look(&rig, (uint64_t[]){ 9 }, 1));
	rows = rows_of(rig.snapshot, "by-pid", SORT_CALLS);
	assert_column(rows, "process", "1,0");
	assert_column(rows, "calls", "6,3");
	assert_column(rows, "timed_calls", "2,0");
	assert_column(rows, "exact", "true,true");
}

static void test_past_the_cap(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	struct snapshot *snapshot;
	uint64_t calls = 0, other = 0;

	rig_init(&rig, SHARES_MAX / 2 + 5);
	for (uint32_t pid = GONE - 1; pid <= GONE; pid++)
		for (uint32_t i = 0; i < rig.n_functions; i++)
			make_calls(&rig, pid, i, 1, 10);
	snapshot = look(&rig, (uint64_t[]){ 2 }, 1);
	snapshot_settle(snapshot);
	for (size_t i = 0; i < snapshot->shares.count; i++) {
		calls += snapshot->shares.items[i].figures.calls;
		other += snapshot->shares.items[i].owner == OWNER_OTHER;
	}
	assert_int_equal(calls, SHARES_MAX + 10);
	assert_int_equal(other, 10);
	assert_int_equal(snapshot->functions.items[rig.n_functions - 1].total_ns, 20);
}

static void come_and_go(struct rig *rig, uint32_t processes)
{
	for (uint32_t i = 1; i <= processes; i++) {
		const uint32_t owner = profile_enrol(rig->profile, GONE - i, i % 2 ? "u" : NULL);

		profile_count(rig->profile, owner, 0, 1, NULL);
		profile_retire(rig->profile, owner);
	}
}

/* One process stays, one ends, and one is folded and comes back to the place that it had. */
static void test_an_interval_spans_a_fold(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	CLEANUP(snapshot_free) struct snapshot *before = NULL, *interval = NULL;
	CLEANUP(json_object_put) json_object *rows = NULL;
	uint32_t returns, stays, ends;

	rig_init(&rig, 1);
	returns = profile_enrol(rig.profile, GONE, "u");
	stays = profile_enrol(rig.profile, (uint32_t)getpid(), "u");
	ends = profile_enrol(rig.profile, GONE - 1000, NULL);
	feed_own(rig.feed, stays);
	make_calls(&rig, 1, 0, 2, 10);
	profile_count(rig.profile, stays, 0, 2, NULL);
	profile_count(rig.profile, returns, 0, 1000, NULL);
	profile_count(rig.profile, ends, 0, 500, NULL);
	snapshot_settle(look(&rig, (uint64_t[]){ 1502 }, 1));
	before = TAKE_PTR(rig.snapshot);

	profile_count(rig.profile, ends, 0, 8, NULL);
	profile_retire(rig.profile, returns);
	profile_retire(rig.profile, ends);
	come_and_go(&rig, RETIRED_MAX - 2);
	assert_int_equal(profile_enrol(rig.profile, GONE, "u"), returns);
	profile_count(rig.profile, returns, 0, 7, NULL);
	make_calls(&rig, 1, 0, 3, 10);
	profile_count(rig.profile, stays, 0, 3, NULL);
	snapshot_settle(look(&rig, (uint64_t[]){ 1502 + 70 + 7 + 3 }, 1));

	assert_int_equal(snapshot_since(rig.snapshot, before, &interval), 0);
	rows = rows_of(interval, "by-pid", SORT_CALLS);
	assert_column(rows, "kind", "other,process,process");
	assert_column(rows, "calls", "70,7,3");
	assert_column(rows, "total_ns", "0,0,30");
	assert_column(rows, "exact", "true,true,true");
}

static void test_a_running_counter_stays_with_the_rest(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	const struct tally *rest;
	uint32_t early[2], late;

	rig_init(&rig, SHARES_MAX / 2);
	for (uint32_t i = 0; i < ARRAY_SIZE(early); i++) {
		early[i] = profile_enrol(rig.profile, GONE - i, NULL);
		for (uint32_t function = 0; function < rig.n_functions; function++)
			profile_count(rig.profile, early[i], function, 1, NULL);
	}
	late = profile_enrol(rig.profile, (uint32_t)getpid(), NULL);
	rest = profile_tally(rig.profile, late, 0, true);
	assert_true(owner_is_rest(rest->owner));
	profile_retire(rig.profile, early[0]);
	profile_retire(rig.profile, early[1]);
	assert_int_equal(rig.profile->tallies.count, rig.n_functions);
	assert_ptr_equal(profile_tally(rig.profile, late, 0, true), rest);
}

static void test_objects(UNUSED void **state)
{
	CLEANUP(rig_clear) struct rig rig;
	CLEANUP(json_object_put) json_object *rows = NULL;

	rig_init(&rig, 3);
	make_calls(&rig, 0, 0, 3, 5);
	make_calls(&rig, 0, 1, 1, 9);
	make_calls(&rig, 0, 2, 1, 30);
	rows = rows_of(look(&rig, (uint64_t[]){ 3, 2, 1 }, 3), "by-object", SORT_TOTAL);
	assert_column(rows, "object", "/b,/a");
	assert_column(rows, "calls", "1,5");
	assert_column(rows, "timed_calls", "1,4");
	assert_column(rows, "self_ns", "30,24");
	assert_column(rows, "p50_ns", "30,5");
	assert_column(rows, "max_ns", "30,9");
}

static void test_version_1_has_no_split(UNUSED void **state)
{
	CLEANUP(close) int fd = open("selftests/data/version-1.xtrace", O_RDONLY | O_CLOEXEC);
	CLEANUP(json_object_put) json_object *rows = rows_in(fd, "by-pid", SORT_TOTAL);

	assert_column(rows, "kind", "unattributed,unattributed");
	assert_column(rows, "total_ns", "91000,0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_events_tell_the_process),
		cmocka_unit_test(test_own_counters_and_a_reused_pid),
		cmocka_unit_test(test_past_the_cap),
		cmocka_unit_test(test_an_interval_spans_a_fold),
		cmocka_unit_test(test_a_running_counter_stays_with_the_rest),
		cmocka_unit_test(test_objects),
		cmocka_unit_test(test_version_1_has_no_split),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
