// SPDX-License-Identifier: GPL-2.0
/* Turns a snapshot into rows: those of a recording in memory, or of one profile of a history. */
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/map.h"
#include "store/recording.h"
#include "store/rows.h"

struct writer {
	sqlite3 *db;
	uint64_t profile; /* 0 in a recording, and only there */
	sqlite3_stmt *inserts[TABLES];
	int status; /* the first failure, after which nothing more is done */
};

static void writer_clear(struct writer *writer)
{
	for (int i = 0; i < TABLES; i++)
		sqlite3_finalize(writer->inserts[i]);
}

#define writer_clearp writer_clear

int rows_create_tables(sqlite3 *db, int application_id)
{
	char sql[128];
	int status;

	snprintf(sql, sizeof(sql), "PRAGMA application_id = %d; PRAGMA user_version = %d",
		 application_id, SCHEMA_VERSION);
	status = sqlite3_exec(db, sql, NULL, NULL, NULL);
	for (int id = 0; status == SQLITE_OK && id < TABLES; id++)
		status = sqlite3_exec(db, schema_tables[id].sql, NULL, NULL, NULL);
	return status;
}

static sqlite3_stmt *insert_into(struct writer *writer, enum table_id id)
{
	static const char marks[] = "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?";
	const struct table *table = &schema_tables[id];
	char sql[128];

	if (writer->inserts[id] || writer->status != SQLITE_OK)
		return writer->inserts[id];
	snprintf(sql, sizeof(sql), "INSERT %s INTO %s VALUES (%.*s)",
		 schema_is_shared(id) ? "OR IGNORE" : "", table->name,
		 2 * (table->n_keys + table->n_fields) - 1, marks);
	writer->status = sqlite3_prepare_v2(writer->db, sql, -1, &writer->inserts[id], NULL);
	return writer->inserts[id];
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
	sqlite3_stmt *insert = insert_into(writer, id);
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

static void put_label(struct writer *writer, size_t id, size_t object, const struct label *label)
{
	put(writer, TABLE_FUNCTIONS, id, object, label);
	put_strings(writer, TABLE_ALIASES, id, &label->aliases);
	put_strings(writer, TABLE_INLINED_INTO, id, &label->inlined_into);
}

static void put_numbered_labels(struct writer *writer, const struct snapshot *snapshot)
{
	CLEANUP(array_free) ARRAY(const struct label *) objects = {};

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct label *label = &snapshot->functions.items[i].label;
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
		put_label(writer, i, known - 1, label);
	}
}

static uint64_t mix(uint64_t hash, uint64_t number, const char *text)
{
	const uint64_t parts[] = { hash, number, text ? hash_bytes(text, strlen(text)) : 0 };

	return hash_bytes(parts, sizeof(parts)) >> 1;
}

/* A history holds each label once, under a hash of it. */
static void put_shared_labels(struct writer *writer, const struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct label *label = &snapshot->functions.items[i].label;
		const uint64_t object = mix(mix(0, 0, label->object), 0, label->build_id);
		uint64_t id = mix(object, label->address, label->name);

		id = mix(mix(id, label->line, label->file), label->inlined, label->symbol);
		put(writer, TABLE_OBJECTS, object, 0, label);
		put_label(writer, id, object, label);
		put(writer, TABLE_MEMBERS, writer->profile, i, &id);
	}
}

static void put_functions(struct writer *writer, const struct snapshot *snapshot)
{
	if (writer->profile)
		put_shared_labels(writer, snapshot);
	else
		put_numbered_labels(writer, snapshot);
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];

		put(writer, TABLE_STATS, writer->profile, i, function);
		if (function->pace || function->pace_now)
			put(writer, TABLE_PACES, writer->profile, i, function);
		for (size_t b = 0; b < function->buckets.count; b++)
			put(writer, TABLE_BUCKETS, writer->profile, i, &function->buckets.items[b]);
		for (size_t v = 0; v < function->values.count; v++)
			put(writer, TABLE_VALUES, writer->profile, i, &function->values.items[v]);
	}
}

static void put_timelines(struct writer *writer, const struct timelines *timelines)
{
	for (size_t i = 0; i < timelines->thresholds.count; i++)
		put(writer, TABLE_THRESHOLDS, writer->profile, i, &timelines->thresholds.items[i]);
	for (size_t i = 0; i < timelines->spans.count; i++)
		put(writer, TABLE_SPANS, writer->profile, i, &timelines->spans.items[i]);
	for (size_t i = 0; i < timelines->calls.count; i++)
		put(writer, TABLE_SLOW_CALLS, writer->profile, i, &timelines->calls.items[i]);
}

static void put_snapshot(struct writer *writer, const struct snapshot *snapshot)
{
	put(writer, TABLE_PROFILES, writer->profile, 0, snapshot);
	put(writer, TABLE_BUDGETS, writer->profile, 0, snapshot);
	put_strings(writer, TABLE_TARGETS, writer->profile, &snapshot->targets);
	put_strings(writer, TABLE_NOTES, writer->profile, &snapshot->notes);
	for (size_t i = 0; i < snapshot->skipped.count; i++)
		put(writer, TABLE_SKIPPED, writer->profile, i, &snapshot->skipped.items[i]);
	put_functions(writer, snapshot);
	put_timelines(writer, &snapshot->timelines);
	for (size_t i = 0; i < snapshot->nodes.count; i++)
		put(writer, TABLE_NODES, writer->profile, i, &snapshot->nodes.items[i]);
	for (size_t i = 0; i < snapshot->nodes.count; i++)
		if (snapshot->nodes.items[i].site)
			put(writer, TABLE_CALL_SITES, writer->profile, i,
			    &snapshot->nodes.items[i]);
	for (size_t i = 0; i < snapshot->owners.count; i++) {
		put(writer, TABLE_OWNERS, writer->profile, i, &snapshot->owners.items[i]);
		put(writer, TABLE_BIRTHS, writer->profile, i, &snapshot->owners.items[i]);
	}
	for (size_t i = 0; i < snapshot->shares.count; i++)
		put(writer, TABLE_SHARES, writer->profile, i, &snapshot->shares.items[i]);
}

int rows_write(sqlite3 *db, uint64_t profile, const struct snapshot *snapshot,
	       const struct interval_end *end)
{
	CLEANUP(writer_clear) struct writer writer = { .db = db, .profile = profile };

	put_snapshot(&writer, snapshot);
	if (end)
		put(&writer, TABLE_INTERVALS, profile, 0, end);
	return writer.status;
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
	const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
	CLEANUP(sqlite3_close) sqlite3 *db = NULL;
	int r = sqlite3_open_v2(":memory:", &db, flags, NULL);

	r = r ?: sqlite3_exec(db, "PRAGMA journal_mode = OFF; BEGIN", NULL, NULL, NULL);
	r = r ?: rows_create_tables(db, SCHEMA_APPLICATION_ID);
	r = r ?: rows_write(db, 0, snapshot, NULL);
	r = r ?: sqlite3_exec(db, "COMMIT", NULL, NULL, NULL);
	*status = r == SQLITE_OK ? SQLITE_NOMEM : r;
	return r == SQLITE_OK ? sqlite3_serialize(db, "main", size, 0) : NULL;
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
