/* SPDX-License-Identifier: GPL-2.0 */
/* The tables of recordings and history, and how their columns map to a snapshot's structures. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

#define SCHEMA_APPLICATION_ID 0x78747263  /* "xtrc" */
#define HISTORY_APPLICATION_ID 0x78747268 /* "xtrh" */
#define SCHEMA_VERSION 3

#define RECORDING_MB_MAX 256
#define RECORDING_BYTES_MAX ((int64_t)RECORDING_MB_MAX << 20)

enum field_type {
	FIELD_U64, /* as the signed number of the same bits */
	FIELD_U32,
	FIELD_INDEX, /* a uint32_t whose greatest value is NULL */
	FIELD_BOOL,
	FIELD_TEXT, /* NULL reads as empty */
	FIELD_TEXT_OR_NULL,
};

struct field {
	enum field_type type;
	size_t offset;
};

#define TABLE_KEYS_MAX 2

/* A row is @n_keys integers that place it, then the fields of one structure. */
struct table {
	const char *name;
	const char *sql;
	const char *order;
	int n_keys;
	const struct field *fields;
	int n_fields;
};

/* In the order of reading: a table refers only to earlier ones. */
enum table_id {
	TABLE_PROFILES,
	TABLE_TARGETS,
	TABLE_NOTES,
	TABLE_SKIPPED,
	TABLE_OBJECTS,
	TABLE_FUNCTIONS,
	TABLE_ALIASES,
	TABLE_INLINED_INTO,
	TABLE_STATS,
	TABLE_BUCKETS,
	TABLE_NODES,
	TABLE_OWNERS, /* from version 2 on */
	TABLE_SHARES,
	TABLE_VALUES,
	TABLE_CALL_SITES,
	TABLE_THRESHOLDS,
	TABLE_SPANS,
	TABLE_SLOW_CALLS,
	TABLE_BUDGETS, /* from version 3 on */
	TABLE_PACES,
	TABLE_BIRTHS,
	TABLE_MEMBERS, /* these two are empty in a recording */
	TABLE_INTERVALS,
	TABLES,
};

/* A version only adds tables, so a file has the first so many. */
static inline int schema_table_count(uint32_t version)
{
	return version < 2 ? TABLE_OWNERS : version < 3 ? TABLE_BUDGETS : TABLES;
}

/* The rows of the other tables belong to the profile in their first column. */
static inline bool schema_is_shared(enum table_id id)
{
	return id >= TABLE_OBJECTS && id <= TABLE_INLINED_INTO;
}

/* When a profile of a history ended. */
struct interval_end {
	uint64_t end_ns;   /* CLOCK_REALTIME */
	uint64_t clock_ns; /* on the history's own clock, which is never stepped */
};

extern const struct table schema_tables[TABLES];

DEFINE_CLEANUP(sqlite3 *, sqlite3_close)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)
