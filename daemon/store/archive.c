// SPDX-License-Identifier: GPL-2.0
#include "store/archive.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "profile/arithmetic.h"
#include "store/database.h"
#include "store/rows.h"

#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)
#define PAGE_BYTES 2048
#define BUSY_WAIT_MS 1000
/* The journal can hold every page of the file, and a little more. */
#define FILE_PERCENT 49
#define JOURNAL_HEADER_BYTES 8192
#define CROWDED_PERCENT 75
#define CHECK_DISK "check the disk, and the daemon's limits and permissions"

#define INTERVALS "FROM intervals JOIN profiles ON id = profile "
#define MIDDLE "(started_ns / 2 + end_ns / 2)"

/* Intervals past an age become one for each period. A crowded file does not wait as long. */
static const struct tier {
	uint64_t period_ns, age_ns, crowded_age_ns;
} tiers[] = {
	{ HOUR_NS, 6 * HOUR_NS, HOUR_NS },
	{ DAY_NS, 7 * DAY_NS, DAY_NS },
};

static int prepare(sqlite3 *db, sqlite3_stmt **query, const char *format, va_list args)
{
	char sql[512];

	vsnprintf(sql, sizeof(sql), format, args);
	return sqlite3_prepare_v2(db, sql, -1, query, NULL);
}

/* Run one statement, and give the first number of its result in @number, or 0. */
PRINTF(3, 4) static int ask(sqlite3 *db, int64_t *number, const char *format, ...)
{
	CLEANUP(sqlite3_finalize) sqlite3_stmt *query = NULL;
	va_list args;
	int status;

	va_start(args, format);
	status = prepare(db, &query, format, args);
	va_end(args);
	status = status ?: sqlite3_step(query);
	if (number)
		*number = status == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
	return status == SQLITE_ROW || status == SQLITE_DONE ? SQLITE_OK : status;
}

static int run(sqlite3 *db, const char *sql)
{
	return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

/* This also rolls back. */
void archive_close(struct archive *archive)
{
	sqlite3_close(archive->db);
	archive->db = NULL;
}

/* Make an empty file whose name is the archive's and @suffix, and give that in @path. */
static int make_beside(const struct archive *archive, const char *suffix, char **path)
{
	CLEANUP(close) int fd = -1;

	if (asprintf(path, "%s.%s-XXXXXX", archive->path, suffix) < 0) {
		*path = NULL;
		return -ENOMEM;
	}
	fd = mkostemp(*path, O_CLOEXEC);
	return fd < 0 ? -errno : 0;
}

/*
 * The errno of a failed read or write of the file, or 0. SQLite may report such a read as damage,
 * and 3.40 leaves a failed commit out of sqlite3_system_errno().
 */
static int disk_fault(sqlite3 *db)
{
	int code = 0;

	if (db)
		sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &code);
	return code;
}

/* If SQLite cannot make the journal it tries to read it, and keeps the errno of that. */
static int system_code(const struct archive *archive, int status)
{
	const bool is_system = status == SQLITE_IOERR || status == SQLITE_CANTOPEN;
	const int code = is_system && archive->db ? sqlite3_system_errno(archive->db) : 0;
	CLEANUP(free) char *probe = NULL;
	int r;

	if (status != SQLITE_CANTOPEN || code != ENOENT)
		return code;
	r = make_beside(archive, "probe", &probe);
	if (r == 0)
		unlink(probe);
	return -r;
}

static int fail(struct archive *archive, int status, struct error *error)
{
	const int code = disk_fault(archive->db) ?: system_code(archive, status);

	archive_close(archive);
	if (status == SQLITE_FULL || code == ENOSPC || code == EDQUOT)
		return error_set(error, -ENOSPC, "make room on it", "the disk of %s is full",
				 archive->path);
	if (status == SQLITE_NOMEM)
		return error_memory(error);
	if (status == SQLITE_BUSY)
		return error_set(error, -EBUSY, "close the program that has it open",
				 "%s is locked", archive->path);
	if (code)
		return error_set(error, -EIO, CHECK_DISK, "cannot use %s: %s", archive->path,
				 strerror(code));
	/* A damaged header can pass for a file that is read-only, or of an unknown format. */
	return error_set(error, -EIO, CHECK_DISK ", or move the file away", "cannot use %s: %s",
			 archive->path, sqlite3_errstr(status));
}

/* Outside a transaction, auto_vacuum would commit a page that is not yet a history. */
static int create(sqlite3 *db)
{
	return ask(db, NULL, "PRAGMA page_size = %d", PAGE_BYTES)     ?:
		       run(db, "BEGIN; PRAGMA auto_vacuum = FULL")    ?:
		       rows_create_tables(db, HISTORY_APPLICATION_ID) ?:
									run(db, "COMMIT");
}

static int check_schema(sqlite3 *db)
{
	struct error ignored;

	switch (database_check_schema(db, TABLES, &ignored)) {
	case 0:
		return SQLITE_OK;
	case -EBADMSG:
		return SQLITE_CORRUPT;
	case -ENOMEM:
		return SQLITE_NOMEM;
	default:
		return sqlite3_errcode(db) ?: SQLITE_IOERR;
	}
}

/* Gives SQLITE_CORRUPT for a file that is not a sound history, unless it is of a newer version. */
static int examine(sqlite3 *db, int64_t *version)
{
	int64_t pages = 0, application = 0, faults = 0;
	int status = ask(db, &pages, "PRAGMA page_count");

	if (status != SQLITE_OK || !pages)
		return status ?: create(db);
	status = ask(db, &application, "PRAGMA application_id") ?:
			 ask(db, version, "PRAGMA user_version");
	if (status != SQLITE_OK || *version > SCHEMA_VERSION)
		return status;
	/* The schema first: it could redefine the check, or give it expressions to compute. */
	status = application == HISTORY_APPLICATION_ID ? check_schema(db) : SQLITE_CORRUPT;
	/* The quick check would miss keys that are out of order. */
	status = status ?:
			  ask(db, &faults,
			      "SELECT count(*) FROM pragma_integrity_check "
			       "WHERE integrity_check != 'ok'");
	if (faults)
		return SQLITE_CORRUPT;
	/* Another program may have left it with a write-ahead log, which max_size cannot bound. */
	return status ?: ask(db, NULL, "PRAGMA journal_mode = DELETE");
}

/* SQLite would make the file readable by all. Its journal gets the file's mode. */
static int make_file(const char *path, struct error *error)
{
	CLEANUP(free) char *directory = strndup(path, (size_t)(basename(path) - path));
	CLEANUP(close) int fd = -1;

	if (directory)
		mkdir(directory, S_IRWXU);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) < 0)
		return error_errno(error, -errno, "cannot open %s", path);
	return 0;
}

/* SQLite takes a name that begins with "file:" for a URI. */
static int open_path(const char *path, sqlite3 **db)
{
	char *name = sqlite3_mprintf("%s%s", *path == '/' ? "" : "./", path);
	int status = SQLITE_NOMEM;

	if (name)
		status = sqlite3_open_v2(name, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
					 NULL);
	sqlite3_free(name);
	if (status == SQLITE_OK)
		database_distrust(*db);
	return status;
}

/* -EBADMSG, without @error, if it is damaged. */
static int connect_file(struct archive *archive, struct error *error)
{
	const int r = make_file(archive->path, error);
	int64_t version = 0;
	int status;

	if (r < 0)
		return r;
	status = open_path(archive->path, &archive->db);
	status = status ?: sqlite3_busy_timeout(archive->db, BUSY_WAIT_MS);
	/* Without spilling, the file does not grow before a transaction is known to fit. */
	status = status ?: run(archive->db, "PRAGMA cache_spill = OFF; PRAGMA temp_store = MEMORY");
	status = status ?: examine(archive->db, &version);
	if (status == SQLITE_OK && version <= SCHEMA_VERSION)
		return 0;
	if (disk_fault(archive->db) ||
	    (status != SQLITE_OK && status != SQLITE_CORRUPT && status != SQLITE_NOTADB))
		return fail(archive, status, error);
	archive_close(archive);
	if (status != SQLITE_OK)
		return -EBADMSG;
	return error_set(error, -EPROTONOSUPPORT, "run a newer xtraced, or move the file away",
			 "%s has format version %" PRId64
			 ", and this xtraced knows up to version %d",
			 archive->path, version, SCHEMA_VERSION);
}

static int set_aside(const struct archive *archive, struct error *error)
{
	CLEANUP(free) char *aside = NULL;
	int r = make_beside(archive, "damaged", &aside);

	if (r == 0 && rename(archive->path, aside) < 0) {
		r = -errno;
		unlink(aside);
	}
	if (r < 0)
		return error_errno(error, r, "%s is damaged, and cannot be set aside",
				   archive->path);
	log_warning("%s is damaged; it is kept as %s, and history starts anew", archive->path,
		    aside);
	return 0;
}

int archive_open(struct archive *archive, struct error *error)
{
	int r = archive->db ? 0 : connect_file(archive, error);

	/* SQLite's check lists a failed read or allocation as a fault, so damage must show twice.
	 */
	if (r == -EBADMSG)
		r = connect_file(archive, error);
	if (r == -EBADMSG)
		r = set_aside(archive, error) ?: connect_file(archive, error);
	return r == -EBADMSG ? fail(archive, SQLITE_CORRUPT, error) : r;
}

int archive_clock(struct archive *archive, uint64_t wall_ns, uint64_t *clock_ns,
		  struct error *error)
{
	int status = archive_open(archive, error);
	int64_t last_ns = 0, end_ns = 0;

	if (status < 0)
		return status;
	status = ask(archive->db, &last_ns, "SELECT max(clock_ns) FROM intervals");
	status = status ?: ask(archive->db, &end_ns, "SELECT max(end_ns) FROM intervals");
	if (status != SQLITE_OK)
		return fail(archive, status, error);
	*clock_ns = (uint64_t)last_ns + wall_ns - MIN(wall_ns, (uint64_t)end_ns);
	return 0;
}

static int drop(sqlite3 *db, int64_t profile)
{
	int status = SQLITE_OK;

	for (int id = 0; status == SQLITE_OK && id < TABLES; id++)
		if (!schema_is_shared(id))
			status = ask(db, NULL, "DELETE FROM %s WHERE %s = %" PRId64,
				     schema_tables[id].name,
				     id == TABLE_PROFILES ? "id" : "profile", profile);
	return status;
}

/* Labels take one pass over all members, so this is kept for when intervals have expired. */
static int drop_unused_labels(sqlite3 *db)
{
	return run(db, "DELETE FROM functions WHERE id NOT IN (SELECT id FROM members);"
		       "DELETE FROM aliases WHERE function NOT IN (SELECT id FROM functions);"
		       "DELETE FROM inliners WHERE function NOT IN (SELECT id FROM functions);"
		       "DELETE FROM objects WHERE id NOT IN (SELECT object FROM functions)");
}

static int64_t file_limit(uint64_t max_bytes)
{
	return (int64_t)(max_bytes / 100 * FILE_PERCENT) - JOURNAL_HEADER_BYTES;
}

/* The file's size once the transaction is over. */
static int used_bytes(sqlite3 *db, int64_t *bytes)
{
	return ask(db, bytes,
		   "SELECT (page_count - freelist_count) * page_size "
		   "FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
}

/* Drop the oldest intervals but @spared until the file fits. SQLITE_TOOBIG if it never does. */
static int fit(sqlite3 *db, int64_t spared, uint64_t max_bytes)
{
	for (int64_t dropped = 0;;) {
		int64_t bytes = 0, oldest = 0;
		int status = used_bytes(db, &bytes);

		if (status != SQLITE_OK || bytes <= file_limit(max_bytes))
			return status;
		status = ask(db, &oldest,
			     "SELECT profile FROM intervals WHERE profile != %" PRId64
			     " ORDER BY clock_ns LIMIT 1",
			     spared);
		if (status == SQLITE_OK && !oldest)
			return spared ? SQLITE_TOOBIG : SQLITE_OK;
		/* A scan finds a row whose key is damaged, and a deletion does not. */
		if (status == SQLITE_OK && oldest == dropped)
			return SQLITE_CORRUPT;
		dropped = oldest;
		status = status ?: drop(db, oldest) ?: drop_unused_labels(db);
		if (status != SQLITE_OK)
			return status;
	}
}

static int conclude(struct archive *archive, int status, const char *sql, struct error *error)
{
	status = status ?: run(archive->db, sql);
	if (status != SQLITE_OK)
		return fail(archive, status, error);
	sqlite3_db_release_memory(archive->db);
	return 0;
}

int archive_add(struct archive *archive, const struct snapshot *interval,
		const struct interval_end *end, uint64_t max_bytes, struct error *error)
{
	int status = archive_open(archive, error);
	int64_t last = 0;

	if (status < 0)
		return status;
	status = run(archive->db, "BEGIN IMMEDIATE");
	status = status ?: ask(archive->db, &last, "SELECT max(id) FROM profiles");
	status = status ?: rows_write(archive->db, (uint64_t)last + 1, interval, end);
	status = status ?: fit(archive->db, last + 1, max_bytes);
	if (status != SQLITE_TOOBIG)
		return conclude(archive, status, "COMMIT", error);
	if (run(archive->db, "ROLLBACK") != SQLITE_OK)
		archive_close(archive);
	return error_set(error, -E2BIG, "raise max_size, or trace fewer functions",
			 "one interval of '%s' is too large for max_size", interval->name);
}

PRINTF(4, 5)
static int list_where(sqlite3 *db, const char *name, archived_list *list, const char *format, ...)
{
	CLEANUP(sqlite3_finalize) sqlite3_stmt *query = NULL;
	va_list args;
	int status;

	va_start(args, format);
	status = prepare(db, &query, format, args);
	va_end(args);
	if (name)
		status = status ?: sqlite3_bind_text(query, 1, name, -1, SQLITE_STATIC);
	if (status != SQLITE_OK)
		return status;
	while ((status = sqlite3_step(query)) == SQLITE_ROW) {
		const struct archived row = { (uint64_t)sqlite3_column_int64(query, 0),
					      (uint64_t)sqlite3_column_int64(query, 1),
					      { (uint64_t)sqlite3_column_int64(query, 2),
						(uint64_t)sqlite3_column_int64(query, 3) } };

		if (ARRAY_PUSH(list, row) < 0)
			return SQLITE_NOMEM;
	}
	return status == SQLITE_DONE ? SQLITE_OK : status;
}

#define LIST(condition)                                                         \
	"SELECT id, started_ns, end_ns, clock_ns " INTERVALS "WHERE " condition \
	" ORDER BY clock_ns, id"

int archive_list(struct archive *archive, const char *name, archived_list *list,
		 struct error *error)
{
	int status = archive_open(archive, error);

	if (status < 0)
		return status;
	status = list_where(archive->db, name, list, LIST("name = ?1"));
	return status == SQLITE_OK ? 0 : fail(archive, status, error);
}

static int add_name(void *names, UNUSED int count, char **values, UNUSED char **columns)
{
	return strings_add(names, values[0] ?: "");
}

int archive_names(struct archive *archive, struct strings *names, struct error *error)
{
	int status = archive_open(archive, error);

	if (status < 0)
		return status;
	status = sqlite3_exec(archive->db,
			      "SELECT name " INTERVALS "GROUP BY name ORDER BY max(clock_ns) DESC",
			      add_name, names, NULL);
	return status == SQLITE_OK ? 0 : fail(archive, status, error);
}

int archive_read(struct archive *archive, uint64_t profile, struct snapshot **interval,
		 struct error *error)
{
	int r = archive_open(archive, error);
	int64_t found = 0;

	if (r < 0)
		return r;
	r = run(archive->db, "SAVEPOINT reading");
	r = r ?: ask(archive->db, &found, "SELECT 1 FROM profiles WHERE id = %" PRIu64, profile);
	if (r != SQLITE_OK)
		return fail(archive, r, error);
	r = found ? rows_read(archive->db, profile, interval, error) : -ENOENT;
	if (r == -EIO || (r == -EBADMSG && disk_fault(archive->db)))
		return fail(archive, SQLITE_IOERR, error);
	/* An open transaction would keep its lock, and fail the next write. */
	if (run(archive->db, "RELEASE reading") != SQLITE_OK || r == -EBADMSG)
		archive_close(archive);
	if (r != -EBADMSG)
		return r;
	return error_set(error, r, "ask for another range, or move the file away",
			 "interval %" PRIu64 " of %s is damaged", profile, archive->path);
}

/* The sum takes the place of the first, so that a reader's list of ids never names it twice. */
static int roll_up(struct archive *archive, const archived_list *parts, uint64_t max_bytes,
		   struct error *error)
{
	CLEANUP(snapshot_free) struct snapshot *sum = calloc(1, sizeof(*sum));
	CLEANUP(summation_free) struct summation *summation = summation_new(sum);
	struct interval_end end = {};
	int status;

	if (!sum || !summation)
		return error_memory(error);
	for (size_t i = 0; i < parts->count; i++) {
		CLEANUP(snapshot_free) struct snapshot *part = NULL;
		const int r = archive_read(archive, parts->items[i].profile, &part, error);

		if (r < 0)
			return r == -ENOENT ? 0 : r;
		if (summation_add(summation, part) < 0)
			return error_memory(error);
		end.end_ns = MAX(end.end_ns, parts->items[i].end.end_ns);
		end.clock_ns = MAX(end.clock_ns, parts->items[i].end.clock_ns);
	}
	summation_finish(summation);
	status = archive_open(archive, error);
	if (status < 0)
		return status;
	status = run(archive->db, "BEGIN IMMEDIATE");
	for (size_t i = 0; status == SQLITE_OK && i < parts->count; i++)
		status = drop(archive->db, (int64_t)parts->items[i].profile);
	status = status ?: rows_write(archive->db, parts->items[0].profile, sum, &end);
	return conclude(archive, status ?: fit(archive->db, 0, max_bytes), "COMMIT", error) ?: 1;
}

/* The intervals of one session and period, if there are several and all ended by @before_ns. */
static int find_group(sqlite3 *db, uint64_t period_ns, int64_t before_ns, archived_list *parts)
{
	int64_t one = 0;
	const int status = ask(db, &one,
			       "SELECT min(id) " INTERVALS "GROUP BY name, " MIDDLE " / %" PRIu64
			       " HAVING count(*) > 1 AND max(clock_ns) < %" PRId64
			       " ORDER BY max(clock_ns) LIMIT 1",
			       period_ns, before_ns);

	if (status != SQLITE_OK || !one)
		return status;
	return list_where(db, NULL, parts,
			  LIST("(name, " MIDDLE " / %" PRIu64 ") = (SELECT name, " MIDDLE
			       " / %" PRIu64 " " INTERVALS "WHERE id = %" PRId64 ")"),
			  period_ns, period_ns, one);
}

/* An interval goes as soon as its start is too old. */
static int expire(sqlite3 *db, int64_t before_ns)
{
	CLEANUP(array_free) archived_list old = {};
	int status =
		list_where(db, NULL, &old,
			   LIST("clock_ns - max(end_ns - started_ns, 0) < %" PRId64), before_ns);

	for (size_t i = 0; status == SQLITE_OK && i < old.count; i++)
		status = drop(db, (int64_t)old.items[i].profile);
	return status == SQLITE_OK && old.count ? drop_unused_labels(db) : status;
}

static int64_t ago(uint64_t clock_ns, uint64_t age_ns)
{
	return (int64_t)(clock_ns - MIN(clock_ns, age_ns));
}

int archive_tidy(struct archive *archive, const struct history_settings *settings,
		 uint64_t clock_ns, struct error *error)
{
	CLEANUP(array_free) archived_list parts = {};
	int status = archive_open(archive, error);
	int64_t bytes = 0, changes;
	bool crowded;

	if (status < 0)
		return status;
	changes = sqlite3_total_changes64(archive->db);
	/* A reading transaction that begins to write would not wait for another writer. */
	status = run(archive->db, "BEGIN IMMEDIATE");
	status = status ?: expire(archive->db, ago(clock_ns, settings->max_age_ns));
	status = status ?: used_bytes(archive->db, &bytes);
	crowded = bytes > file_limit(settings->max_bytes) / 100 * CROWDED_PERCENT;
	for (const struct tier *tier = tiers;
	     status == SQLITE_OK && !parts.count && tier < tiers + ARRAY_SIZE(tiers); tier++)
		status = find_group(archive->db, tier->period_ns,
				    ago(clock_ns, crowded ? tier->crowded_age_ns : tier->age_ns),
				    &parts);
	status = status ?: fit(archive->db, 0, settings->max_bytes);
	/* Even an empty commit would have to wait for all readers. */
	status = conclude(archive, status,
			  changes == sqlite3_total_changes64(archive->db) ? "ROLLBACK" : "COMMIT",
			  error);
	return status < 0 || !parts.count ? status :
					    roll_up(archive, &parts, settings->max_bytes, error);
}
