// SPDX-License-Identifier: GPL-2.0
/* History: differences and sums of snapshots, roll-up and caps at given times, and times as text.
 */
#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/moment.h"
#include "profile/arithmetic.h"
#include "profile/histogram.h"
#include "store/archive.h"

#define FUNCTIONS 6
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)
#define MIDNIGHT_NS (20812 * DAY_NS) /* 2026-12-25 */
#define MIB (UINT64_C(1) << 20)

/* Calls as a program would count them. Each function is called from the top, or by another. */
struct tally {
	uint64_t calls[FUNCTIONS][FUNCTIONS + 1];
	uint64_t ns[FUNCTIONS];
	uint64_t buckets[FUNCTIONS][HISTOGRAM_BUCKETS];
	uint64_t min_ns[FUNCTIONS], max_ns[FUNCTIONS];
};

static unsigned int seed = 1;

static void make_calls(struct tally *tally, struct tally *also, int count)
{
	while (count--) {
		const int f = rand_r(&seed) % FUNCTIONS, caller = rand_r(&seed) % (FUNCTIONS + 1);
		const uint64_t ns = 1 + ((uint64_t)rand_r(&seed) >> rand_r(&seed) % 24);

		for (struct tally *t = tally; t; t = t == also ? NULL : also) {
			t->calls[f][caller]++;
			t->ns[f] += ns;
			t->buckets[f][histogram_index(ns)]++;
			t->min_ns[f] = MIN(t->min_ns[f] ?: ns, ns);
			t->max_ns[f] = MAX(t->max_ns[f], ns);
		}
	}
}

/* Rows and nodes come in another order each time. A function's address is its number. */
static struct snapshot *snapshot_of(const struct tally *tally)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	const uint32_t turn = (uint32_t)rand_r(&seed);

	assert_non_null(snapshot);
	snapshot->name = strdup("web");
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		const uint32_t f = (i + turn) % FUNCTIONS;
		struct snapshot_function row = {
			.label = { .name = strdup("f"), .object = strdup("/web"), .address = f },
			.exact = true,
			.total_ns = tally->ns[f],
			.min_ns = tally->min_ns[f],
			.max_ns = tally->max_ns[f],
		};
		const struct snapshot_node top = { .parent = NODE_NO_PARENT,
						   .function = i,
						   .calls = tally->calls[f][FUNCTIONS] };

		for (uint32_t b = 0; b < HISTOGRAM_BUCKETS; b++) {
			const struct bucket bucket = { b, tally->buckets[f][b] };

			row.calls = row.timed_calls += bucket.calls;
			assert_true(!bucket.calls || ARRAY_PUSH(&row.buckets, bucket) == 0);
		}
		assert_int_equal(ARRAY_PUSH(&snapshot->functions, row), 0);
		assert_int_equal(ARRAY_PUSH(&snapshot->nodes, top), 0);
	}
	for (uint32_t i = 0; i < FUNCTIONS * FUNCTIONS; i++) {
		struct snapshot_node node = { .parent = i % FUNCTIONS, .function = i / FUNCTIONS };

		node.calls = tally->calls[(node.function + turn) % FUNCTIONS]
					 [(node.parent + turn) % FUNCTIONS];
		assert_true(!node.calls || ARRAY_PUSH(&snapshot->nodes, node) == 0);
	}
	return snapshot;
}

static void assert_holds(const struct snapshot *snapshot, const struct tally *wanted, bool whole)
{
	const struct snapshot_function *rows = snapshot->functions.items;
	const struct snapshot_node *nodes = snapshot->nodes.items;
	CLEANUP(free) struct tally *got = calloc(1, sizeof(*got));

	assert_non_null(got);
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const uint64_t f = rows[i].label.address;
		uint64_t calls = 0;

		got->ns[f] = rows[i].total_ns;
		for (size_t b = 0; b < rows[i].buckets.count; b++) {
			got->buckets[f][rows[i].buckets.items[b].index] =
				rows[i].buckets.items[b].calls;
			calls += rows[i].buckets.items[b].calls;
		}
		assert_int_equal(rows[i].calls, calls);
		assert_int_equal(histogram_index(rows[i].min_ns),
				 histogram_index(wanted->min_ns[f]));
		assert_int_equal(histogram_index(rows[i].max_ns),
				 histogram_index(wanted->max_ns[f]));
		assert_true(!whole || rows[i].max_ns == wanted->max_ns[f]);
	}
	for (size_t i = 0; i < snapshot->nodes.count; i++) {
		const uint32_t parent = nodes[i].parent;
		const uint64_t caller = parent == NODE_NO_PARENT ?
						FUNCTIONS :
						rows[nodes[parent].function].label.address;

		got->calls[rows[nodes[i].function].label.address][caller] = nodes[i].calls;
	}
	assert_memory_equal(got, wanted, offsetof(struct tally, min_ns));
}

static void test_intervals_sum_to_the_whole(UNUSED void **state)
{
	for (int round = 0; round < 20; round++) {
		CLEANUP(snapshot_free) struct snapshot *sum = calloc(1, sizeof(*sum));
		CLEANUP(snapshot_free) struct snapshot *before = NULL;
		CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));

		for (int step = 0; step < 12; step++) {
			CLEANUP(free) struct tally *part = calloc(1, sizeof(*part));
			CLEANUP(snapshot_free) struct snapshot *interval = NULL;
			const int count = rand_r(&seed) % 4 * (rand_r(&seed) % 30);
			struct snapshot *now;

			make_calls(all, part, count);
			now = snapshot_of(all);
			assert_int_equal(snapshot_since(now, before, &interval), 0);
			assert_true(count || !(interval->functions.count + interval->nodes.count));
			assert_holds(interval, part, false);
			assert_int_equal(snapshot_merge(sum, interval), 0);
			assert_holds(sum, all, true);
			snapshot_free(before);
			before = now;
		}
	}
}

static int open_archive(void **state)
{
	struct archive *archive = calloc(1, sizeof(*archive));
	struct error error;
	int fd;

	assert_non_null(archive);
	archive->path = strdup(P_tmpdir "/xtrace-history-XXXXXX");
	assert_non_null(archive->path);
	fd = mkstemp(archive->path);
	assert_int_equal(close(fd), 0);
	assert_int_equal(archive_open(archive, &error), 0);
	sqlite3_exec(archive->db, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
	*state = archive;
	return 0;
}

static int remove_archive(void **state)
{
	struct archive *archive = *state;

	archive_close(archive);
	unlink(archive->path);
	free(archive->path);
	free(archive);
	return 0;
}

static void add(struct archive *archive, struct tally *all, int calls, uint64_t end_ns,
		uint64_t max_bytes)
{
	CLEANUP(free) struct tally *part = calloc(1, sizeof(*part));
	CLEANUP(snapshot_free) struct snapshot *interval = NULL;
	const struct interval_end end = { end_ns, end_ns };
	struct error error;

	make_calls(part, all, calls);
	interval = snapshot_of(part);
	interval->started_ns = end_ns - MINUTE_NS;
	assert_int_equal(archive_add(archive, interval, &end, max_bytes, &error), 0);
}

/* Returns how many intervals are left, and checks their sum unless @all is NULL. */
static size_t tidy(struct archive *archive, uint64_t max_age_ns, uint64_t at_ns,
		   const struct tally *all)
{
	const struct history_settings settings = { true, MINUTE_NS, max_age_ns, 64 * MIB };
	CLEANUP(snapshot_free) struct snapshot *sum = calloc(1, sizeof(*sum));
	CLEANUP(array_free) archived_list list = {};
	struct error error;
	int r;

	while ((r = archive_tidy(archive, &settings, at_ns, &error)) > 0)
		;
	assert_int_equal(r, 0);
	assert_int_equal(archive_list(archive, "web", &list, &error), 0);
	for (size_t i = 0; all && i < list.count; i++) {
		CLEANUP(snapshot_free) struct snapshot *part = NULL;

		assert_int_equal(archive_read(archive, list.items[i].profile, &part, &error), 0);
		assert_int_equal(snapshot_merge(sum, part), 0);
	}
	if (all)
		assert_holds(sum, all, true);
	return list.count;
}

static sqlite3_mem_methods allocator;
/* SQLite's allocations and reads fail where this counts down to 0, and if @lasting, from then on.
 */
static long until_failure = -1;
static bool lasting;
static off_t unreadable_from = INT32_MAX;
static int read_errno = EIO;
static off_t quota = INT32_MAX;

static bool is_failing(void)
{
	if (until_failure == 0 && lasting)
		return true;
	return until_failure >= 0 && until_failure-- == 0;
}

static void *failing_malloc(int size)
{
	return is_failing() ? NULL : allocator.xMalloc(size);
}

static ssize_t failing_pread(int fd, void *to, size_t size, off_t offset)
{
	if (!is_failing() && offset < unreadable_from)
		return pread(fd, to, size, offset);
	errno = read_errno;
	return -1;
}

static ssize_t failing_pwrite(int fd, const void *from, size_t size, off_t offset)
{
	if (offset < quota)
		return pwrite(fd, from, size, offset);
	errno = EDQUOT;
	return -1;
}

static void inject_failures(void)
{
	sqlite3_mem_methods failing;
	sqlite3_vfs *vfs;

	if (allocator.xMalloc)
		return;
	assert_int_equal(sqlite3_shutdown(), SQLITE_OK);
	assert_int_equal(sqlite3_config(SQLITE_CONFIG_GETMALLOC, &allocator), SQLITE_OK);
	failing = allocator;
	failing.xMalloc = failing_malloc;
	assert_int_equal(sqlite3_config(SQLITE_CONFIG_MALLOC, &failing), SQLITE_OK);
	vfs = sqlite3_vfs_find(NULL);
	assert_int_equal(vfs->xSetSystemCall(vfs, "pread64", (sqlite3_syscall_ptr)failing_pread),
			 SQLITE_OK);
	assert_int_equal(vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)failing_pwrite),
			 SQLITE_OK);
}

static void test_failure_is_not_damage(void **state)
{
	CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));
	struct archive *archive = *state;
	struct stat sound, now;
	struct error error;
	long refusals = 0;

	add(archive, all, 40, MIDNIGHT_NS, 64 * MIB);
	archive_close(archive);
	assert_int_equal(stat(archive->path, &sound), 0);
	inject_failures();
	for (long step = 0; until_failure <= 0; step++) {
		until_failure = step / 2;
		lasting = step % 2;
		refusals += archive_open(archive, &error) < 0;
		archive_close(archive);
		assert_int_equal(stat(archive->path, &now), 0);
		assert_int_equal(now.st_ino, sound.st_ino);
	}
	until_failure = -1;
	assert_true(refusals > 100);
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS, all), 1);
}

static void test_failing_disk_is_not_damage(void **state)
{
	CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));
	struct archive *archive = *state;
	const int codes[] = { EUCLEAN, ETIMEDOUT, EIO };
	struct error error;
	int r;

	add(archive, all, 40, MIDNIGHT_NS, 64 * MIB);
	archive_close(archive);
	inject_failures();
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		read_errno = codes[i];
		unreadable_from = 16384;
		r = archive_open(archive, &error);
		unreadable_from = INT32_MAX;
		assert_int_equal(r, -EIO);
		assert_non_null(strstr(error.cause, strerror(codes[i])));
	}
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS, all), 1);
}

/* Returns how many files were set aside, and removes them. */
static size_t remove_damaged(const struct archive *archive)
{
	char pattern[128];
	glob_t found = {};
	size_t count;

	snprintf(pattern, sizeof(pattern), "%s.damaged-*", archive->path);
	glob(pattern, 0, NULL, &found);
	for (count = 0; count < found.gl_pathc; count++)
		unlink(found.gl_pathv[count]);
	globfree(&found);
	return count;
}

static void test_failed_creation_is_not_damage(void **state)
{
	struct archive *archive = *state;
	struct error error;
	int r;

	archive_close(archive);
	assert_int_equal(truncate(archive->path, 0), 0);
	inject_failures();
	quota = 16384;
	r = archive_open(archive, &error);
	quota = INT32_MAX;
	assert_int_equal(archive_open(archive, &error), 0);
	assert_int_equal(remove_damaged(archive), 0);
	assert_int_equal(r, -ENOSPC);
}

static void run(sqlite3 *db, const char *sql)
{
	assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

/* Gives the oldest interval a key above the others', in its place before them. */
static void spoil_first_key(const struct archive *archive, uint64_t end_ns)
{
	static uint8_t bytes[MIB];
	CLEANUP(close) int fd = open(archive->path, O_RDWR | O_CLOEXEC);
	const ssize_t size = read(fd, bytes, sizeof(bytes));
	const uint64_t times[] = { htobe64(end_ns), htobe64(end_ns) };
	const uint8_t *row = memmem(bytes, (size_t)MAX(size, 0), times, sizeof(times));

	assert_non_null(row);
	assert_int_equal(row[-1], 2);
	assert_int_equal(pwrite(fd, &(uint8_t){ 66 }, 1, row - 1 - bytes), 1);
}

static void test_key_out_of_order_is_damage(void **state)
{
	const struct history_settings tiny = { true, MINUTE_NS, DAY_NS, MIB / 32 };
	struct archive *archive = *state;
	struct error error;

	for (uint64_t i = 0; i < 8; i++)
		add(archive, NULL, 40, MIDNIGHT_NS + i * MINUTE_NS, 64 * MIB);
	spoil_first_key(archive, MIDNIGHT_NS + MINUTE_NS);
	sqlite3_db_release_memory(archive->db);
	assert_int_equal(archive_tidy(archive, &tiny, MIDNIGHT_NS, &error), -EIO);
	assert_int_equal(archive_open(archive, &error), 0);
	assert_int_equal(remove_damaged(archive), 1);
}

static void test_no_log_beside_the_file(void **state)
{
	struct archive *archive = *state;
	char log[128];

	run(archive->db, "PRAGMA journal_mode = WAL");
	archive_close(archive);
	add(archive, NULL, 40, MIDNIGHT_NS, 64 * MIB);
	snprintf(log, sizeof(log), "%s-wal", archive->path);
	assert_int_equal(access(log, F_OK), -1);
}

static int end_other_write(void *other, int tries)
{
	return !tries && sqlite3_exec(other, "ROLLBACK", NULL, NULL, NULL) == SQLITE_OK;
}

static void test_tidying_beside_another_program(void **state)
{
	struct archive *archive = *state;
	sqlite3 *other;

	add(archive, NULL, 40, MIDNIGHT_NS, 64 * MIB);
	assert_int_equal(sqlite3_open(archive->path, &other), SQLITE_OK);
	run(other, "BEGIN; SELECT count(*) FROM intervals");
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS, NULL), 1);
	run(other, "END; BEGIN IMMEDIATE");
	sqlite3_busy_handler(archive->db, end_other_write, other);
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS + 2 * DAY_NS, NULL), 0);
	sqlite3_close(other);
}

/* Each step fails one allocation or read of SQLite's, on a connection with nothing cached. */
static void fail_at(struct archive *archive, long step)
{
	struct error error;

	until_failure = -1;
	archive_close(archive);
	inject_failures();
	assert_int_equal(archive_open(archive, &error), 0);
	sqlite3_db_release_memory(archive->db);
	lasting = step % 2;
	until_failure = step / 2;
}

/* A clock that ran ahead would expire every interval. */
static void test_failure_does_not_move_the_clock(void **state)
{
	CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));
	struct archive *archive = *state;
	long step = 0, refusals = 0;
	struct error error;

	add(archive, all, 40, MIDNIGHT_NS, 64 * MIB);
	do {
		uint64_t clock = 0;

		fail_at(archive, step++);
		if (archive_clock(archive, MIDNIGHT_NS + HOUR_NS, &clock, &error) < 0)
			refusals++;
		else
			assert_int_equal(clock, MIDNIGHT_NS + HOUR_NS);
	} while (until_failure <= 0);
	until_failure = -1;
	assert_true(refusals > 0);
}

static void test_failed_read_blames_no_interval(void **state)
{
	CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));
	struct archive *archive = *state;
	long step = 0, refusals = 0;
	struct error error;

	add(archive, all, 40, MIDNIGHT_NS, 64 * MIB);
	do {
		CLEANUP(snapshot_free) struct snapshot *interval = NULL;
		int r;

		fail_at(archive, step++);
		r = archive_read(archive, 1, &interval, &error);
		assert_true(r == 0 || r == -EIO || r == -ENOMEM);
		assert_true(!archive->db || sqlite3_get_autocommit(archive->db));
		refusals += r == -EIO;
	} while (until_failure <= 0);
	until_failure = -1;
	assert_true(refusals > 0);
}

static void test_roll_up_and_age(void **state)
{
	CLEANUP(free) struct tally *all = calloc(1, sizeof(*all));
	struct archive *archive = *state;
	struct error error;
	uint64_t clock;

	/* Three in each of two hours, on each of two days. */
	for (uint64_t i = 0; i < 12; i++)
		add(archive, all, 40,
		    MIDNIGHT_NS + i / 6 * DAY_NS + i / 3 % 2 * HOUR_NS + (i % 3 + 1) * MINUTE_NS,
		    64 * MIB);
	assert_int_equal(tidy(archive, 30 * DAY_NS, MIDNIGHT_NS + 26 * HOUR_NS, all), 2 + 6);
	assert_int_equal(tidy(archive, 30 * DAY_NS, MIDNIGHT_NS + 2 * DAY_NS, all), 4);
	assert_int_equal(tidy(archive, 30 * DAY_NS, MIDNIGHT_NS + 9 * DAY_NS, all), 2);
	/* A wall clock that has been set back does not turn the history's own back. */
	assert_int_equal(archive_clock(archive, 0, &clock, &error), 0);
	assert_int_equal(clock, MIDNIGHT_NS + 25 * HOUR_NS + 3 * MINUTE_NS);
	assert_int_equal(tidy(archive, 30 * DAY_NS, MIDNIGHT_NS + 30 * DAY_NS + 1, NULL), 1);
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS + 30 * DAY_NS, NULL), 0);
}

static void test_oldest_make_room(void **state)
{
	CLEANUP(array_free) archived_list list = {};
	struct archive *archive = *state;
	struct error error;
	struct stat file;

	for (uint64_t i = 1; i <= 30; i++) {
		add(archive, NULL, 2000, MIDNIGHT_NS + i * MINUTE_NS, MIB / 2);
		assert_int_equal(stat(archive->path, &file), 0);
		assert_true((uint64_t)file.st_size <= MIB / 4);
	}
	assert_int_equal(archive_list(archive, "web", &list, &error), 0);
	assert_in_range(list.count, 2, 29);
	assert_int_equal(list.items[0].end.end_ns, MIDNIGHT_NS + (31 - list.count) * MINUTE_NS);
	assert_int_equal(archive_add(archive, &(struct snapshot){ .name = "web" },
				     &(struct interval_end){}, MIB / 32, &error),
			 -E2BIG);
	assert_int_equal(tidy(archive, DAY_NS, MIDNIGHT_NS + HOUR_NS, NULL), list.count);
}

static void test_times(UNUSED void **state)
{
	const uint64_t now_ns = MIDNIGHT_NS + 17 * HOUR_NS;
	const struct {
		const char *text;
		uint64_t ns;
	} good[] = {
		{ "now", now_ns },
		{ "-2h", now_ns - 2 * HOUR_NS },
		{ " 1.5 Hours ago ", now_ns - 90 * MINUTE_NS },
		{ "-1h30m", now_ns - 90 * MINUTE_NS },
		{ "-99999w", 0 },
		{ "today", MIDNIGHT_NS - HOUR_NS },
		{ "14:00", MIDNIGHT_NS + 13 * HOUR_NS },
		{ "yesterday 14:00", MIDNIGHT_NS - 11 * HOUR_NS },
		{ "2026-12-25 14:00", MIDNIGHT_NS + 13 * HOUR_NS },
		{ "2026-12-25T14:00:01Z", MIDNIGHT_NS + 14 * HOUR_NS + NS_PER_S },
		{ "2026-12-25 14:00 +0200", MIDNIGHT_NS + 12 * HOUR_NS },
		{ "@12.5", 12500 * NS_PER_MS },
	};
	const char *const bad[] = { "",	     "-",	   "2",	       "@",	    "@1x",
				    "25:00", "2026-02-30", "2h later", "9999-01-01" };
	struct error error;
	uint64_t ns;

	setenv("TZ", "CET-1", true);
	tzset();
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(moment_parse(good[i].text, now_ns, &ns, &error), 0);
		assert_int_equal(ns, good[i].ns);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(moment_parse(bad[i], now_ns, &ns, &error), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_intervals_sum_to_the_whole),
		cmocka_unit_test_setup_teardown(test_roll_up_and_age, open_archive, remove_archive),
		cmocka_unit_test_setup_teardown(test_oldest_make_room, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_failure_is_not_damage, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_failure_does_not_move_the_clock, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_failed_read_blames_no_interval, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_failing_disk_is_not_damage, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_failed_creation_is_not_damage, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_key_out_of_order_is_damage, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_no_log_beside_the_file, open_archive,
						remove_archive),
		cmocka_unit_test_setup_teardown(test_tidying_beside_another_program, open_archive,
						remove_archive),
		cmocka_unit_test(test_times),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
