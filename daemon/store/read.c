// SPDX-License-Identifier: GPL-2.0
/* Turns rows into a snapshot. Every table of a recording is scanned once, with no join. */
#include <string.h>

#include "profile/histogram.h"
#include "profile/values.h"
#include "store/database.h"
#include "store/recording.h"
#include "store/rows.h"

/* A small file can name one long path from many rows, so what it expands to has its own cap. */
#define EXPANDED_MB_MAX 512

struct reader {
	struct snapshot *snapshot;
	uint64_t profile; /* 0 in a recording, and only there */
	ARRAY(struct label) objects;
	size_t n_profiles, n_stats;
	int64_t bytes_left;
	uint64_t calls_left; /* of the function whose shares are being read */

	/* The current row. */
	const struct table *table;
	sqlite3_stmt *query;
	uint64_t keys[TABLE_KEYS_MAX];
};

static void reader_clear(struct reader *reader)
{
	for (size_t i = 0; i < reader->objects.count; i++)
		label_clear(&reader->objects.items[i]);
	free(reader->objects.items);
	snapshot_free(reader->snapshot);
}

#define reader_clearp reader_clear

/* Below, -EBADMSG is a row that breaks the format and -EFBIG is the cap. */
static int spend(struct reader *reader, size_t bytes)
{
	reader->bytes_left -= (int64_t)bytes;
	return reader->bytes_left < 0 ? -EFBIG : 0;
}

static int copy_text(struct reader *reader, char **to, const char *text)
{
	if (spend(reader, strlen(text) + sizeof(max_align_t)) < 0)
		return -EFBIG;
	*to = strdup(text);
	return *to ? 0 : -ENOMEM;
}

static int get_text(struct reader *reader, sqlite3_value *value, enum field_type type, char **to)
{
	const char *text;

	if (sqlite3_value_type(value) == SQLITE_NULL)
		return type == FIELD_TEXT ? copy_text(reader, to, "") : 0;
	text = (const char *)sqlite3_value_text(value);
	return text ? copy_text(reader, to, text) : -ENOMEM;
}

static int get_number(sqlite3_value *value, enum field_type type, void *to)
{
	const int stored = sqlite3_value_type(value);
	const uint64_t number = (uint64_t)sqlite3_value_int64(value);

	if (type == FIELD_INDEX && stored == SQLITE_NULL) {
		*(uint32_t *)to = UINT32_MAX;
		return 0;
	}
	if (stored != SQLITE_INTEGER)
		return -EBADMSG;
	if (type == FIELD_U64)
		*(uint64_t *)to = number;
	else if (type == FIELD_BOOL && number <= 1)
		*(bool *)to = number;
	else if (type != FIELD_BOOL && number <= UINT32_MAX)
		*(uint32_t *)to = (uint32_t)number;
	else
		return -EBADMSG;
	return 0;
}

static int get_fields(struct reader *reader, void *row)
{
	const struct table *table = reader->table;
	int r = 0;

	for (int i = 0; r == 0 && i < table->n_fields; i++) {
		sqlite3_value *value = sqlite3_column_value(reader->query, table->n_keys + i);
		const enum field_type type = table->fields[i].type;
		void *to = (char *)row + table->fields[i].offset;

		if (type == FIELD_TEXT || type == FIELD_TEXT_OR_NULL)
			r = get_text(reader, value, type, to);
		else
			r = get_number(value, type, to);
	}
	return r;
}

/* Read the row into a new last item of @array, where @position must say that it belongs. */
#define APPEND(reader, array, position)                 \
	((position) != (array)->count ? -EBADMSG :      \
	 spend(reader, sizeof(*(array)->items)) < 0 ?   \
					-EFBIG :        \
	 ARRAY_RESERVE(array, (array)->count + 1) < 0 ? \
					-ENOMEM :       \
					get_fields(reader, &(array)->items[(array)->count++]))

static struct snapshot_function *function_at(const struct reader *reader, uint64_t id)
{
	return id < reader->snapshot->functions.count ? &reader->snapshot->functions.items[id] :
							NULL;
}

static int read_profile(struct reader *reader)
{
	return reader->n_profiles++ ? -EBADMSG : get_fields(reader, reader->snapshot);
}

static int read_target(struct reader *reader)
{
	return APPEND(reader, &reader->snapshot->targets, reader->keys[1]);
}

static int read_note(struct reader *reader)
{
	return APPEND(reader, &reader->snapshot->notes, reader->keys[1]);
}

static int read_skipped(struct reader *reader)
{
	return APPEND(reader, &reader->snapshot->skipped, reader->keys[1]);
}

static int read_object(struct reader *reader)
{
	return APPEND(reader, &reader->objects, reader->keys[0]);
}

static int read_function(struct reader *reader)
{
	const struct label *object;
	struct label *label;
	int r;

	_Static_assert(offsetof(struct snapshot_function, label) == 0, "the fields are a label's");
	if (reader->keys[1] >= reader->objects.count)
		return -EBADMSG;
	r = APPEND(reader, &reader->snapshot->functions, reader->keys[0]);
	if (r < 0)
		return r;
	object = &reader->objects.items[reader->keys[1]];
	label = &reader->snapshot->functions.items[reader->keys[0]].label;
	r = copy_text(reader, &label->object, object->object);
	return r < 0 ? r : copy_text(reader, &label->build_id, object->build_id);
}

static int read_alias(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[0]);

	return function ? APPEND(reader, &function->label.aliases, reader->keys[1]) : -EBADMSG;
}

static int read_inlined_into(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[0]);

	return function ? APPEND(reader, &function->label.inlined_into, reader->keys[1]) : -EBADMSG;
}

static int read_stats(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[1]);

	if (!function || reader->keys[1] != reader->n_stats++)
		return -EBADMSG;
	return get_fields(reader, function);
}

static int read_bucket(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[1]);
	const struct bucket *bucket;
	int r;

	if (!function)
		return -EBADMSG;
	r = APPEND(reader, &function->buckets, function->buckets.count);
	if (r < 0)
		return r;
	bucket = &function->buckets.items[function->buckets.count - 1];
	if (function->buckets.count > 1 && bucket->index <= bucket[-1].index)
		return -EBADMSG;
	return bucket->index < HISTOGRAM_BUCKETS ? 0 : -EBADMSG;
}

static int read_value(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[1]);
	struct value_count *value;
	size_t alike = 0;
	int r;

	if (!function)
		return -EBADMSG;
	r = APPEND(reader, &function->values, function->values.count);
	if (r < 0)
		return r;
	value = &function->values.items[function->values.count - 1];
	for (size_t i = 0; i < function->values.count; i++)
		alike += function->values.items[i].capture == value->capture;
	if (value->capture > CAPTURE_RESULT || alike > VALUES_MAX)
		return -EBADMSG;
	values_sort(function);
	return 0;
}

static int read_node(struct reader *reader)
{
	const int r = APPEND(reader, &reader->snapshot->nodes, reader->keys[1]);
	const struct snapshot_node *node;

	if (r < 0)
		return r;
	node = &reader->snapshot->nodes.items[reader->keys[1]];
	if (node->parent != NODE_NO_PARENT && node->parent >= reader->keys[1])
		return -EBADMSG;
	return node->function == NODE_OTHER || function_at(reader, node->function) ? 0 : -EBADMSG;
}

static int read_call_site(struct reader *reader)
{
	if (reader->keys[1] >= reader->snapshot->nodes.count)
		return -EBADMSG;
	return get_fields(reader, &reader->snapshot->nodes.items[reader->keys[1]]);
}

static int read_threshold(struct reader *reader)
{
	struct timelines *timelines = &reader->snapshot->timelines;
	const int r = APPEND(reader, &timelines->thresholds, reader->keys[1]);

	if (r < 0)
		return r;
	return function_at(reader, timelines->thresholds.items[reader->keys[1]].function) ?
		       0 :
		       -EBADMSG;
}

static int read_span(struct reader *reader)
{
	struct timelines *timelines = &reader->snapshot->timelines;
	const int r = APPEND(reader, &timelines->spans, reader->keys[1]);
	const struct span *span;

	if (r < 0)
		return r;
	span = &timelines->spans.items[reader->keys[1]];
	if (span->depth > (reader->keys[1] ? span[-1].depth + 1 : 0))
		return -EBADMSG;
	return function_at(reader, span->function) ? 0 : -EBADMSG;
}

static int read_slow_call(struct reader *reader)
{
	struct timelines *timelines = &reader->snapshot->timelines;
	const int r = APPEND(reader, &timelines->calls, reader->keys[1]);
	const struct slow_call *call;

	if (r < 0)
		return r;
	call = &timelines->calls.items[reader->keys[1]];
	if (call->first_span != (reader->keys[1] ? call[-1].first_span + call[-1].n_spans : 0) ||
	    !call->n_spans || call->n_spans > timelines->spans.count - call->first_span)
		return -EBADMSG;
	return timelines->spans.items[call->first_span].depth ? -EBADMSG : 0;
}

static int read_owner(struct reader *reader)
{
	return APPEND(reader, &reader->snapshot->owners, reader->keys[1]);
}

static int read_share(struct reader *reader)
{
	const int r = APPEND(reader, &reader->snapshot->shares, reader->keys[1]);
	const struct snapshot_function *function;
	const struct share *share;

	if (r < 0)
		return r;
	share = &reader->snapshot->shares.items[reader->keys[1]];
	function = function_at(reader, share->function);
	if (!function || (reader->keys[1] && share->function < share[-1].function))
		return -EBADMSG;
	if (!reader->keys[1] || share->function != share[-1].function)
		reader->calls_left = function->calls;
	if (share->figures.calls > reader->calls_left)
		return -EBADMSG;
	reader->calls_left -= share->figures.calls;
	return share->owner == OWNER_OTHER || share->owner < reader->snapshot->owners.count ?
		       0 :
		       -EBADMSG;
}

static int read_budget(struct reader *reader)
{
	return get_fields(reader, reader->snapshot);
}

static int read_pace(struct reader *reader)
{
	struct snapshot_function *function = function_at(reader, reader->keys[1]);

	if (!function || get_fields(reader, function) < 0)
		return -EBADMSG;
	return function->pace < PACES && function->pace_now < PACES ? 0 : -EBADMSG;
}

static int read_birth(struct reader *reader)
{
	if (reader->keys[1] >= reader->snapshot->owners.count)
		return -EBADMSG;
	return get_fields(reader, &reader->snapshot->owners.items[reader->keys[1]]);
}

static int read_row(struct reader *reader, enum table_id id)
{
	static int (*const readers[TABLES])(struct reader *) = {
		[TABLE_PROFILES] = read_profile,
		[TABLE_TARGETS] = read_target,
		[TABLE_NOTES] = read_note,
		[TABLE_SKIPPED] = read_skipped,
		[TABLE_OBJECTS] = read_object,
		[TABLE_FUNCTIONS] = read_function,
		[TABLE_ALIASES] = read_alias,
		[TABLE_STATS] = read_stats,
		[TABLE_BUCKETS] = read_bucket,
		[TABLE_VALUES] = read_value,
		[TABLE_NODES] = read_node,
		[TABLE_THRESHOLDS] = read_threshold,
		[TABLE_SPANS] = read_span,
		[TABLE_SLOW_CALLS] = read_slow_call,
		[TABLE_OWNERS] = read_owner,
		[TABLE_SHARES] = read_share,
		[TABLE_INLINED_INTO] = read_inlined_into,
		[TABLE_CALL_SITES] = read_call_site,
		[TABLE_BUDGETS] = read_budget,
		[TABLE_PACES] = read_pace,
		[TABLE_BIRTHS] = read_birth,
	};

	for (int i = 0; i < reader->table->n_keys; i++)
		if (get_number(sqlite3_column_value(reader->query, i), FIELD_U64, &reader->keys[i]))
			return -EBADMSG;
	if (!readers[id] || (!schema_is_shared(id) && reader->keys[0] != reader->profile))
		return -EBADMSG;
	return readers[id](reader);
}

#define OF_MEMBERS " t ON t.function = m.id WHERE profile = ?1 ORDER BY m.function, position"

/* For a profile of a history: its part of the shared tables, numbered as a recording's would be. */
static const char *const member_queries[TABLES] = {
	[TABLE_OBJECTS] =
		"SELECT function, path, build_id FROM members m "
		"CROSS JOIN functions f ON f.id = m.id CROSS JOIN objects o ON o.id = object "
		"WHERE profile = ?1 ORDER BY function",
	[TABLE_FUNCTIONS] = "SELECT function, function, name, symbol, address, file, line, inlined "
			    "FROM members CROSS JOIN functions USING (id) "
			    "WHERE profile = ?1 ORDER BY function",
	[TABLE_ALIASES] =
		"SELECT m.function, position, name FROM members m CROSS JOIN aliases" OF_MEMBERS,
	[TABLE_INLINED_INTO] =
		"SELECT m.function, position, name FROM members m CROSS JOIN inliners" OF_MEMBERS,
};

static int prepare(const struct reader *reader, sqlite3 *db, enum table_id id, sqlite3_stmt **query)
{
	const struct table *table = &schema_tables[id];
	const char *filter = id == TABLE_PROFILES ? "WHERE id = ?1" : "WHERE profile = ?1";
	char sql[160];

	snprintf(sql, sizeof(sql), "SELECT * FROM %s %s ORDER BY %s", table->name,
		 reader->profile ? filter : "", table->order);
	if (!reader->profile)
		return sqlite3_prepare_v2(db, sql, -1, query, NULL);
	return sqlite3_prepare_v2(db, member_queries[id] ?: sql, -1, query, NULL) ?:
		       sqlite3_bind_int64(*query, 1, (int64_t)reader->profile);
}

static int read_table(struct reader *reader, sqlite3 *db, enum table_id id, struct error *error)
{
	CLEANUP(sqlite3_finalize) sqlite3_stmt *query = NULL;
	const struct table *table = &schema_tables[id];
	int status = prepare(reader, db, id, &query);

	if (status != SQLITE_OK)
		return database_failed(error, status);
	reader->table = table;
	reader->query = query;
	for (size_t row = 1; (status = sqlite3_step(query)) == SQLITE_ROW; row++) {
		const int r = read_row(reader, id);

		if (r == -ENOMEM)
			return error_memory(error);
		if (r == -EFBIG)
			return error_set(error, r, "record fewer functions",
					 "the recording expands to more than the limit of %d MB",
					 EXPANDED_MB_MAX);
		if (r < 0)
			return database_damaged(error, "row %zu of table %s is not valid", row,
						table->name);
	}
	return status == SQLITE_DONE ? 0 : database_failed(error, status);
}

static int read_snapshot(sqlite3 *db, uint64_t profile, int n_tables, bool tree,
			 struct snapshot **snapshot, struct error *error)
{
	CLEANUP(reader_clear)
	struct reader reader = { .profile = profile, .bytes_left = EXPANDED_MB_MAX << 20 };

	reader.snapshot = calloc(1, sizeof(*reader.snapshot));
	if (!reader.snapshot)
		return error_memory(error);
	reader.snapshot->unsplit = n_tables <= TABLE_SHARES;
	for (int id = 0; id < n_tables; id++) {
		const bool wanted = tree || (id != TABLE_NODES && id != TABLE_CALL_SITES);
		const int r = wanted ? read_table(&reader, db, id, error) : 0;

		if (r < 0)
			return r;
	}
	if (!reader.n_profiles || reader.n_stats != reader.snapshot->functions.count)
		return database_damaged(error, "rows are missing");
	*snapshot = TAKE_PTR(reader.snapshot);
	return 0;
}

int rows_read(sqlite3 *db, uint64_t profile, struct snapshot **snapshot, struct error *error)
{
	return read_snapshot(db, profile, TABLE_MEMBERS, true, snapshot, error);
}

static int read_tables(int fd, bool tree, struct snapshot **snapshot, struct error *error)
{
	CLEANUP(database_close) struct database database = {};
	const int r = database_open(&database, fd, error);

	return r < 0 ? r : read_snapshot(database.db, 0, database.n_tables, tree, snapshot, error);
}

int recording_read(int fd, struct snapshot **snapshot, struct error *error)
{
	return read_tables(fd, true, snapshot, error);
}

int recording_read_flat(int fd, struct snapshot **snapshot, struct error *error)
{
	return read_tables(fd, false, snapshot, error);
}
