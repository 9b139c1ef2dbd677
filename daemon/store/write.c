// SPDX-License-Identifier: GPL-2.0
/* Builds a recording in memory. */
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "store/recording.h"
#include "store/schema.h"

/* A recording holds one profile. */
#define PROFILE 0

struct writer {
	sqlite3 *db;
	sqlite3_stmt *inserts[TABLES];
	int status; /* the first failure, after which nothing more is done */
};

static void writer_clear(struct writer *writer)
{
	for (int i = 0; i < TABLES; i++)
		sqlite3_finalize(writer->inserts[i]);
	sqlite3_close(writer->db);
}

#define writer_clearp writer_clear

static void run(struct writer *writer, const char *sql)
{
	if (writer->status == SQLITE_OK)
		writer->status = sqlite3_exec(writer->db, sql, NULL, NULL, NULL);
}

static void create_table(struct writer *writer, enum table_id id)
{
	static const char marks[] = "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?";
	const struct table *table = &schema_tables[id];
	char sql[128];

	run(writer, table->sql);
	snprintf(sql, sizeof(sql), "INSERT INTO %s VALUES (%.*s)", table->name,
		 2 * (table->n_keys + table->n_fields) - 1, marks);
	if (writer->status == SQLITE_OK)
		writer->status =
			sqlite3_prepare_v2(writer->db, sql, -1, &writer->inserts[id], NULL);
}

static void create(struct writer *writer)
{
	char sql[128];

	writer->status = sqlite3_open_v2(
		":memory:", &writer->db,
		SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
	snprintf(sql, sizeof(sql), "PRAGMA application_id = %d; PRAGMA user_version = %d",
		 SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
	run(writer, "PRAGMA journal_mode = OFF; BEGIN");
	run(writer, sql);
	for (int id = 0; id < TABLES; id++)
		create_table(writer, id);
}

static int bind_field(sqlite3_stmt *insert, int at, const struct field *field, const void *row)
{
	const void *value = (const char *)row + field->offset;

	switch (field->type) {
	case FIELD_U64:
		return sqlite3_bind_int64(insert, at, *(const int64_t *)value);
	case FIELD_INDEX:
	case FIELD_U32:
		if (field->type == FIELD_INDEX && *(const uint32_t *)value == UINT32_MAX)
			return sqlite3_bind_null(insert, at);
		return sqlite3_bind_int64(insert, at, *(const uint32_t *)value);
	case FIELD_BOOL:
		return sqlite3_bind_int(insert, at, *(const bool *)value);
	default:
		return sqlite3_bind_text(insert, at, *(char *const *)value, -1, SQLITE_STATIC);
	}
}

/* A table with one key ignores @second. */
static void put(struct writer *writer, enum table_id id, size_t first, size_t second,
		const void *row)
{
	const struct table *table = &schema_tables[id];
	sqlite3_stmt *insert = writer->inserts[id];
	int r = writer->status;

	for (int i = 0; r == SQLITE_OK && i < table->n_keys; i++)
		r = sqlite3_bind_int64(insert, i + 1, (int64_t)(i ? second : first));
	for (int i = 0; r == SQLITE_OK && i < table->n_fields; i++)
		r = bind_field(insert, table->n_keys + i + 1, &table->fields[i], row);
	if (r == SQLITE_OK) {
		sqlite3_step(insert);
		r = sqlite3_reset(insert);
	}
	writer->status = r;
}

static void put_strings(struct writer *writer, enum table_id id, size_t owner,
			const struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		put(writer, id, owner, i, &list->items[i]);
}

static bool same_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

static void put_functions(struct writer *writer, const struct snapshot *snapshot)
{
	CLEANUP(array_free) ARRAY(const struct label *) objects = {};

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];
		const struct label *label = &function->label;
		size_t known = objects.count;

		/* From the end, since the functions of an object mostly come together. */
		while (known && !(same_text(objects.items[known - 1]->object, label->object) &&
				  same_text(objects.items[known - 1]->build_id, label->build_id)))
			known--;
		if (!known) {
			put(writer, TABLE_OBJECTS, objects.count, 0, label);
			if (ARRAY_PUSH(&objects, label) < 0)
				writer->status = SQLITE_NOMEM;
			known = objects.count;
		}
		put(writer, TABLE_FUNCTIONS, i, known - 1, label);
		put_strings(writer, TABLE_ALIASES, i, &label->aliases);
		put_strings(writer, TABLE_INLINED_INTO, i, &label->inlined_into);
		put(writer, TABLE_STATS, PROFILE, i, function);
		for (size_t b = 0; b < function->buckets.count; b++)
			put(writer, TABLE_BUCKETS, PROFILE, i, &function->buckets.items[b]);
		for (size_t v = 0; v < function->values.count; v++)
			put(writer, TABLE_VALUES, PROFILE, i, &function->values.items[v]);
	}
}

static void put_timelines(struct writer *writer, const struct timelines *timelines)
{
	for (size_t i = 0; i < timelines->thresholds.count; i++)
		put(writer, TABLE_THRESHOLDS, PROFILE, i, &timelines->thresholds.items[i]);
	for (size_t i = 0; i < timelines->spans.count; i++)
		put(writer, TABLE_SPANS, PROFILE, i, &timelines->spans.items[i]);
	for (size_t i = 0; i < timelines->calls.count; i++)
		put(writer, TABLE_SLOW_CALLS, PROFILE, i, &timelines->calls.items[i]);
}

static void put_snapshot(struct writer *writer, const struct snapshot *snapshot)
{
	put(writer, TABLE_PROFILES, PROFILE, 0, snapshot);
	put_strings(writer, TABLE_TARGETS, PROFILE, &snapshot->targets);
	put_strings(writer, TABLE_NOTES, PROFILE, &snapshot->notes);
	for (size_t i = 0; i < snapshot->skipped.count; i++)
		put(writer, TABLE_SKIPPED, PROFILE, i, &snapshot->skipped.items[i]);
	put_functions(writer, snapshot);
	put_timelines(writer, &snapshot->timelines);
	for (size_t i = 0; i < snapshot->nodes.count; i++)
		put(writer, TABLE_NODES, PROFILE, i, &snapshot->nodes.items[i]);
	for (size_t i = 0; i < snapshot->nodes.count; i++)
		if (snapshot->nodes.items[i].site)
			put(writer, TABLE_CALL_SITES, PROFILE, i, &snapshot->nodes.items[i]);
	for (size_t i = 0; i < snapshot->owners.count; i++)
		put(writer, TABLE_OWNERS, PROFILE, i, &snapshot->owners.items[i]);
	for (size_t i = 0; i < snapshot->shares.count; i++)
		put(writer, TABLE_SHARES, PROFILE, i, &snapshot->shares.items[i]);
}

static int to_memfd(const void *bytes, int64_t size, int *fd, struct error *error)
{
	CLEANUP(close) int memfd = -1;
	int r;

	if (size > RECORDING_BYTES_MAX)
		return error_set(error, -EFBIG, "trace fewer functions",
				 "the recording would be larger than the limit of %d MB",
				 RECORDING_MB_MAX);
	memfd = memfd_create("xtrace-recording", MFD_CLOEXEC);
	r = memfd < 0 ? -errno : write_all(memfd, bytes, (size_t)size);
	if (r == 0 && lseek(memfd, 0, SEEK_SET) < 0)
		r = -errno;
	if (r < 0)
		return error_errno(error, r, "cannot hold the recording in memory");
	*fd = TAKE_FD(memfd);
	return 0;
}

/* Returns memory for sqlite3_free(), or NULL with @status set. The database is gone by then. */
static void *serialize(const struct snapshot *snapshot, sqlite3_int64 *size, int *status)
{
	CLEANUP(writer_clear) struct writer writer = {};

	create(&writer);
	put_snapshot(&writer, snapshot);
	run(&writer, "COMMIT");
	*status = writer.status == SQLITE_OK ? SQLITE_NOMEM : writer.status;
	return writer.status == SQLITE_OK ? sqlite3_serialize(writer.db, "main", size, 0) : NULL;
}

int recording_write(const struct snapshot *snapshot, int *fd, struct error *error)
{
	sqlite3_int64 size;
	int status, r;
	void *bytes = serialize(snapshot, &size, &status);

	if (!bytes && status == SQLITE_NOMEM)
		return error_memory(error);
	if (!bytes)
		return error_set(error, -EIO, "report this message",
				 "cannot build the recording: %s", sqlite3_errstr(status));
	r = to_memfd(bytes, size, fd, error);
	sqlite3_free(bytes);
	return r;
}
