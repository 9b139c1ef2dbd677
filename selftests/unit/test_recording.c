// SPDX-License-Identifier: GPL-2.0
/* Recordings: what is written is read, and no other file does harm. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/io.h"
#include "profile/histogram.h"
#include "store/recording.h"
#include "store/schema.h"

/* Relative to the checkout, where the tests run. It holds sample(). */
#define KEPT_RECORDING "selftests/data/version-1.xtrace"

#define HOSTILE "'); DROP TABLE nodes; --\n\033[2J\xff\xc0<script>"

static void add_function(struct snapshot *snapshot, struct snapshot_function function)
{
	const struct label label = function.label;

	assert_int_equal(label_copy(&function.label, &label), 0);
	assert_int_equal(ARRAY_PUSH(&snapshot->functions, function), 0);
}

static void add_functions(struct snapshot *snapshot)
{
	char *aliases[] = { "parse_alias", HOSTILE };
	struct snapshot_function parse = {
		.label = { "parse(int)",
			   "_Z5parsei",
			   { aliases, 2, 2 },
			   "/bin/app",
			   "ab12",
			   0x1130,
			   "app.cc",
			   42,
			   true,
			   { aliases, 1, 1 } },
		.calls = 1200,
		.exact = true,
		.timed_calls = 1190,
		.unwound_calls = 7,
		.cut_calls = 5,
		.estimated_calls = 3,
		.total_ns = 91000,
		.self_ns = 40000,
		.min_ns = 50,
		.max_ns = 950,
	};

	assert_int_equal(ARRAY_PUSH(&parse.buckets, (struct bucket){ 50, 1000 }), 0);
	assert_int_equal(ARRAY_PUSH(&parse.buckets, (struct bucket){ 187, 190 }), 0);
	add_function(snapshot, parse);
	add_function(snapshot, (struct snapshot_function){ .label = { HOSTILE,
								      "007",
								      {},
								      "/lib/x.so",
								      "",
								      UINT64_MAX - 1,
								      NULL,
								      UINT32_MAX,
								      false,
								      {} },
							   .calls = UINT64_MAX,
							   .untimed = strdup("no exit") });
	add_function(snapshot,
		     (struct snapshot_function){
			     .label = { "", "", {}, "/bin/app", "ab12", 0, "", 0, false, {} } });
}

static struct snapshot *sample(void)
{
	static const struct snapshot_node nodes[] = {
		{ NODE_NO_PARENT, 0, 1200, 40000, false, true, 0 },
		{ 0, 1, 9, 8, true, false, 0x1c },
		{ 1, NODE_OTHER, UINT64_MAX, 6, false, false, 0 },
	};
	struct snapshot *snapshot = malloc(sizeof(*snapshot));

	assert_non_null(snapshot);
	*snapshot = (struct snapshot){
		.name = strdup("web"),
		.engine = strdup("direct"),
		.engine_reason = strdup("asked"),
		.way_in = strdup("launch"),
		.active = true,
		.started_ns = 1700000000123456789,
		.duration_ns = 2,
		.processes = 3,
		.sites = 4,
		.lost_events = 5,
		.pause_ns = 6,
		.ring_bytes = 7,
	};
	assert_int_equal(strings_add(&snapshot->targets, "12/parse*"), 0);
	assert_int_equal(strings_add(&snapshot->targets, HOSTILE), 0);
	assert_int_equal(strings_add(&snapshot->notes, "a note"), 0);
	assert_int_equal(
		ARRAY_PUSH(&snapshot->skipped, (struct skipped){ strdup("tiny"), strdup("/bin/app"),
								 strdup("no sled") }),
		0);
	add_functions(snapshot);
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
		assert_int_equal(ARRAY_PUSH(&snapshot->nodes, nodes[i]), 0);
	return snapshot;
}

#define SAME(field) assert_int_equal(a->field, b->field)
#define SAME_TEXT(field) assert_same_text(a->field, b->field)

static void assert_same_text(const char *a, const char *b)
{
	assert_int_equal(!a, !b);
	assert_string_equal(a ?: "", b ?: "");
}

static void assert_same_strings(const struct strings *a, const struct strings *b)
{
	SAME(count);
	for (size_t i = 0; i < a->count; i++)
		SAME_TEXT(items[i]);
}

static void assert_same_function(const struct snapshot_function *a,
				 const struct snapshot_function *b)
{
	SAME_TEXT(label.name);
	SAME_TEXT(label.symbol);
	SAME_TEXT(label.object);
	SAME_TEXT(label.build_id);
	SAME_TEXT(label.file);
	SAME_TEXT(untimed);
	assert_same_strings(&a->label.aliases, &b->label.aliases);
	SAME(label.address);
	SAME(label.line);
	SAME(label.inlined);
	assert_same_strings(&a->label.inlined_into, &b->label.inlined_into);
	SAME(calls);
	SAME(exact);
	SAME(timed_calls);
	SAME(unwound_calls);
	SAME(cut_calls);
	SAME(estimated_calls);
	SAME(total_ns);
	SAME(self_ns);
	SAME(min_ns);
	SAME(max_ns);
	SAME(buckets.count);
	for (size_t i = 0; i < a->buckets.count; i++) {
		SAME(buckets.items[i].index);
		SAME(buckets.items[i].calls);
	}
}

static void assert_reads_as(int fd, const struct snapshot *a)
{
	CLEANUP(snapshot_free) struct snapshot *b = NULL;
	struct error error;

	if (recording_read(fd, &b, &error) < 0)
		fail_msg("%s", error.cause);
	SAME_TEXT(name);
	SAME_TEXT(engine);
	SAME_TEXT(engine_reason);
	SAME_TEXT(way_in);
	SAME(active);
	SAME(count_only);
	SAME(started_ns);
	SAME(duration_ns);
	SAME(processes);
	SAME(sites);
	SAME(lost_events);
	SAME(pause_ns);
	SAME(ring_bytes);
	assert_same_strings(&a->targets, &b->targets);
	assert_same_strings(&a->notes, &b->notes);
	SAME(skipped.count);
	for (size_t i = 0; i < a->skipped.count; i++) {
		SAME_TEXT(skipped.items[i].name);
		SAME_TEXT(skipped.items[i].object);
		SAME_TEXT(skipped.items[i].reason);
	}
	SAME(functions.count);
	for (size_t i = 0; i < a->functions.count; i++)
		assert_same_function(&a->functions.items[i], &b->functions.items[i]);
	SAME(nodes.count);
	for (size_t i = 0; i < a->nodes.count; i++) {
		SAME(nodes.items[i].parent);
		SAME(nodes.items[i].function);
		SAME(nodes.items[i].calls);
		SAME(nodes.items[i].self_ns);
		SAME(nodes.items[i].estimated);
		SAME(nodes.items[i].recursive);
		SAME(nodes.items[i].site);
	}
}

static int written(const struct snapshot *snapshot)
{
	struct error error;
	int fd = -1;

	assert_int_equal(recording_write(snapshot, &fd, &error), 0);
	return fd;
}

static char *sample_bytes(size_t *size)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = sample();
	CLEANUP(close) int fd = written(snapshot);
	char *bytes = NULL;

	assert_int_equal(read_all(fd, SIZE_MAX, &bytes, size), 0);
	return bytes;
}

static int file_of(const void *bytes, size_t size)
{
	const int fd = memfd_create("test", MFD_CLOEXEC);

	assert_int_equal(write_all(fd, bytes, size), 0);
	return fd;
}

/* The sample after @sql has changed it. */
static int edited(const char *sql)
{
	CLEANUP(sqlite3_close) sqlite3 *db = NULL;
	size_t size;
	CLEANUP(free) char *bytes = sample_bytes(&size);
	unsigned char *image = sqlite3_malloc64(size);
	sqlite3_int64 new_size;

	memcpy(image, bytes, size);
	assert_int_equal(sqlite3_open(":memory:", &db), SQLITE_OK);
	assert_int_equal(
		sqlite3_deserialize(db, "main", image, size, size,
				    SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE),
		SQLITE_OK);
	assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	image = sqlite3_serialize(db, "main", &new_size, SQLITE_SERIALIZE_NOCOPY);
	return file_of(image, (size_t)new_size);
}

static void assert_refused(int fd, const char *cause)
{
	struct snapshot *snapshot = NULL;
	struct error error = {};

	assert_true(recording_read(fd, &snapshot, &error) < 0);
	close(fd);
	assert_null(snapshot);
	assert_true(error.remedy[0]);
	if (!strstr(error.cause, cause))
		fail_msg("\"%s\" does not say \"%s\"", error.cause, cause);
}

static void test_round_trip(UNUSED void **state)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = sample();
	CLEANUP(close) int fd = -1;

	snapshot->active = false;
	snapshot->count_only = true;
	fd = written(snapshot);
	assert_reads_as(fd, snapshot);
}

static void test_version_1_stays_readable(UNUSED void **state)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = sample();
	CLEANUP(close) int fd = open(KEPT_RECORDING, O_RDONLY | O_CLOEXEC);

	assert_true(fd >= 0);
	snapshot->nodes.items[1].site = 0; /* that version has no call sites */
	assert_reads_as(fd, snapshot);
	/* Its bucket indices must keep their meaning too. */
	assert_int_equal(histogram_low(187), 944);
	assert_int_equal(histogram_high(187), 959);
}

static void test_missing_strings_read_as_empty(UNUSED void **state)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	CLEANUP(close) int fd = written(&(struct snapshot){});
	struct error error;

	assert_int_equal(recording_read(fd, &snapshot, &error), 0);
	assert_string_equal(snapshot->name, "");
	assert_int_equal(snapshot->functions.count, 0);
}

static void test_other_files(UNUSED void **state)
{
	size_t size;
	CLEANUP(free) char *bytes = sample_bytes(&size);
	const int huge = file_of(bytes, size);

	assert_refused(file_of("", 0), "empty");
	assert_refused(file_of("hello\n", 6), "not an SQLite database");
	assert_refused(open(".", O_RDONLY | O_CLOEXEC), "not a regular file");
	assert_refused(file_of(bytes, 50), "truncated");
	assert_refused(file_of(bytes, size / 2), "truncated");
	assert_refused(file_of(bytes, size - 1), "truncated");
	assert_refused(edited("PRAGMA application_id = 0"), "another application");
	assert_refused(edited("PRAGMA user_version = 4"), "version 4");
	assert_int_equal(ftruncate(huge, RECORDING_BYTES_MAX + 1), 0);
	assert_refused(huge, "limit of 256 MB");
}

static void test_edited_recordings(UNUSED void **state)
{
	static const struct {
		const char *sql, *cause;
	} cases[] = {
		{ "DROP TABLE notes; CREATE VIEW notes AS WITH RECURSIVE n(i) AS "
		  "(SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT 0, i, '' FROM n",
		  "schema" },
		{ "CREATE TRIGGER t AFTER INSERT ON notes BEGIN SELECT 1; END", "schema" },
		{ "ALTER TABLE notes ADD COLUMN x AS (zeroblob(1e9))", "schema" },
		{ "DROP TABLE nodes", "table is missing" },
		{ "DROP TABLE shares", "table is missing" },
		{ "PRAGMA user_version = 1", "schema" },
		{ "INSERT INTO shares VALUES (0,0, 3,NULL, 0,0, 1,0,0,0,0,0,0,0,0,0)",
		  "table shares" },
		{ "INSERT INTO shares VALUES (0,0, 0,0, 0,0, 1,0,0,0,0,0,0,0,0,0)",
		  "table shares" },
		{ "INSERT INTO shares VALUES (0,0, 0,NULL, 0,0, 1201,0,0,0,0,0,0,0,0,0)",
		  "table shares" },
		{ "DELETE FROM profiles", "rows are missing" },
		{ "DELETE FROM stats WHERE function = 2", "rows are missing" },
		{ "INSERT INTO profiles (id) VALUES (1)", "table profiles" },
		{ "UPDATE nodes SET parent = 1 WHERE id = 1", "row 2 of table nodes" },
		{ "UPDATE nodes SET parent = -2", "table nodes" },
		{ "UPDATE nodes SET function = 3", "table nodes" },
		{ "DELETE FROM nodes WHERE id = 1", "table nodes" },
		{ "UPDATE buckets SET bucket = 1920 WHERE bucket = 187", "table buckets" },
		{ "UPDATE buckets SET function = 3", "table buckets" },
		{ "UPDATE functions SET object = 2", "table functions" },
		{ "UPDATE aliases SET function = -1", "table aliases" },
		{ "UPDATE stats SET calls = 'many'", "table stats" },
		{ "UPDATE stats SET exact = 2", "table stats" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(edited(cases[i].sql), cases[i].cause);
}

static void test_damaged_bytes(UNUSED void **state)
{
	size_t size, refused = 0;
	CLEANUP(free) char *bytes = sample_bytes(&size);
	unsigned int seed = 1;

	for (int round = 0; round < 1000; round++) {
		CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
		CLEANUP(close) int fd = file_of(bytes, size);
		struct error error;
		size_t at;

		/* Most of a page is unused zeros. */
		do
			at = (size_t)rand_r(&seed) % size;
		while (!bytes[at]);
		assert_int_equal(pwrite(fd, &(char){ (char)rand_r(&seed) }, 1, (off_t)at), 1);
		if (recording_read(fd, &snapshot, &error) < 0) {
			refused++;
			continue;
		}
		for (size_t i = 0; i < snapshot->nodes.count; i++) {
			const struct snapshot_node *node = &snapshot->nodes.items[i];

			assert_true(node->parent == NODE_NO_PARENT || node->parent < i);
			assert_true(node->function == NODE_OTHER ||
				    node->function < snapshot->functions.count);
		}
	}
	assert_in_range(refused, 1, 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_round_trip),
		cmocka_unit_test(test_version_1_stays_readable),
		cmocka_unit_test(test_missing_strings_read_as_empty),
		cmocka_unit_test(test_other_files),
		cmocka_unit_test(test_edited_recordings),
		cmocka_unit_test(test_damaged_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
