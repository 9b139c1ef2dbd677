// SPDX-License-Identifier: GPL-2.0
/* A reader compares each statement with the file's, so any change to one needs a new version. */
#include "store/schema.h"

#include "profile/snapshot.h"

static const struct field profile_fields[] = {
	{ FIELD_TEXT, offsetof(struct snapshot, name) },
	{ FIELD_TEXT, offsetof(struct snapshot, engine) },
	{ FIELD_TEXT, offsetof(struct snapshot, engine_reason) },
	{ FIELD_TEXT, offsetof(struct snapshot, way_in) },
	{ FIELD_BOOL, offsetof(struct snapshot, active) },
	{ FIELD_BOOL, offsetof(struct snapshot, count_only) },
	{ FIELD_U64, offsetof(struct snapshot, started_ns) },
	{ FIELD_U64, offsetof(struct snapshot, duration_ns) },
	{ FIELD_U64, offsetof(struct snapshot, processes) },
	{ FIELD_U64, offsetof(struct snapshot, sites) },
	{ FIELD_U64, offsetof(struct snapshot, lost_events) },
	{ FIELD_U64, offsetof(struct snapshot, pause_ns) },
	{ FIELD_U64, offsetof(struct snapshot, ring_bytes) },
};

/* An item of a struct strings. */
static const struct field string_fields[] = {
	{ FIELD_TEXT, 0 },
};

static const struct field skipped_fields[] = {
	{ FIELD_TEXT, offsetof(struct skipped, name) },
	{ FIELD_TEXT, offsetof(struct skipped, object) },
	{ FIELD_TEXT, offsetof(struct skipped, reason) },
};

static const struct field object_fields[] = {
	{ FIELD_TEXT, offsetof(struct label, object) },
	{ FIELD_TEXT, offsetof(struct label, build_id) },
};

static const struct field function_fields[] = {
	{ FIELD_TEXT, offsetof(struct label, name) },
	{ FIELD_TEXT, offsetof(struct label, symbol) },
	{ FIELD_U64, offsetof(struct label, address) },
	{ FIELD_TEXT_OR_NULL, offsetof(struct label, file) },
	{ FIELD_U32, offsetof(struct label, line) },
	{ FIELD_BOOL, offsetof(struct label, inlined) },
};

static const struct field stats_fields[] = {
	{ FIELD_U64, offsetof(struct snapshot_function, calls) },
	{ FIELD_BOOL, offsetof(struct snapshot_function, exact) },
	{ FIELD_TEXT_OR_NULL, offsetof(struct snapshot_function, untimed) },
	{ FIELD_U64, offsetof(struct snapshot_function, timed_calls) },
	{ FIELD_U64, offsetof(struct snapshot_function, unwound_calls) },
	{ FIELD_U64, offsetof(struct snapshot_function, cut_calls) },
	{ FIELD_U64, offsetof(struct snapshot_function, estimated_calls) },
	{ FIELD_U64, offsetof(struct snapshot_function, total_ns) },
	{ FIELD_U64, offsetof(struct snapshot_function, self_ns) },
	{ FIELD_U64, offsetof(struct snapshot_function, min_ns) },
	{ FIELD_U64, offsetof(struct snapshot_function, max_ns) },
};

static const struct field bucket_fields[] = {
	{ FIELD_U32, offsetof(struct bucket, index) },
	{ FIELD_U64, offsetof(struct bucket, calls) },
};

static const struct field value_fields[] = {
	{ FIELD_U32, offsetof(struct value_count, capture) },
	{ FIELD_U64, offsetof(struct value_count, value) },
	{ FIELD_U64, offsetof(struct value_count, calls) },
	{ FIELD_U64, offsetof(struct value_count, doubt) },
};

static const struct field node_fields[] = {
	{ FIELD_INDEX, offsetof(struct snapshot_node, parent) },
	{ FIELD_INDEX, offsetof(struct snapshot_node, function) },
	{ FIELD_U64, offsetof(struct snapshot_node, calls) },
	{ FIELD_U64, offsetof(struct snapshot_node, self_ns) },
	{ FIELD_BOOL, offsetof(struct snapshot_node, estimated) },
	{ FIELD_BOOL, offsetof(struct snapshot_node, recursive) },
};

static const struct field call_site_fields[] = {
	{ FIELD_U32, offsetof(struct snapshot_node, site) },
};

static const struct field threshold_fields[] = {
	{ FIELD_U32, offsetof(struct threshold, function) },
	{ FIELD_U64, offsetof(struct threshold, slow_ns) },
	{ FIELD_U64, offsetof(struct threshold, slow_calls) },
};

static const struct field span_fields[] = {
	{ FIELD_U32, offsetof(struct span, function) },
	{ FIELD_U32, offsetof(struct span, depth) },
	{ FIELD_U64, offsetof(struct span, start_ns) },
	{ FIELD_U64, offsetof(struct span, duration_ns) },
	{ FIELD_BOOL, offsetof(struct span, tail) },
	{ FIELD_BOOL, offsetof(struct span, cut) },
	{ FIELD_BOOL, offsetof(struct span, unwound) },
	{ FIELD_U32, offsetof(struct span, captured) },
	{ FIELD_U64, offsetof(struct span, values[0]) },
	{ FIELD_U64, offsetof(struct span, values[1]) },
	{ FIELD_U64, offsetof(struct span, values[2]) },
	{ FIELD_U64, offsetof(struct span, values[3]) },
	{ FIELD_U64, offsetof(struct span, values[4]) },
	{ FIELD_U64, offsetof(struct span, values[5]) },
	{ FIELD_U64, offsetof(struct span, values[6]) },
};

static const struct field slow_call_fields[] = {
	{ FIELD_U32, offsetof(struct slow_call, pid) },
	{ FIELD_U32, offsetof(struct slow_call, thread) },
	{ FIELD_U64, offsetof(struct slow_call, time_ns) },
	{ FIELD_U64, offsetof(struct slow_call, duration_ns) },
	{ FIELD_U64, offsetof(struct slow_call, calls) },
	{ FIELD_U32, offsetof(struct slow_call, first_span) },
	{ FIELD_U32, offsetof(struct slow_call, n_spans) },
};

static const struct field owner_fields[] = {
	{ FIELD_U32, offsetof(struct owner, pid) },
	{ FIELD_TEXT_OR_NULL, offsetof(struct owner, command) },
};

static const struct field share_fields[] = {
	{ FIELD_U32, offsetof(struct share, function) },
	{ FIELD_INDEX, offsetof(struct share, owner) },
	{ FIELD_BOOL, offsetof(struct share, counted) },
	{ FIELD_BOOL, offsetof(struct share, exact) },
	{ FIELD_U64, offsetof(struct share, figures.calls) },
	{ FIELD_U64, offsetof(struct share, figures.timed_calls) },
	{ FIELD_U64, offsetof(struct share, figures.unwound_calls) },
	{ FIELD_U64, offsetof(struct share, figures.cut_calls) },
	{ FIELD_U64, offsetof(struct share, figures.estimated_calls) },
	{ FIELD_U64, offsetof(struct share, figures.total_ns) },
	{ FIELD_U64, offsetof(struct share, figures.self_ns) },
	{ FIELD_U64, offsetof(struct share, figures.p50_ns) },
	{ FIELD_U64, offsetof(struct share, figures.p99_ns) },
	{ FIELD_U64, offsetof(struct share, figures.max_ns) },
};

static const struct field budget_fields[] = {
	{ FIELD_BOOL, offsetof(struct snapshot, is_rule) },
	{ FIELD_U32, offsetof(struct snapshot, budget_ppm) },
	{ FIELD_U64, offsetof(struct snapshot, cost_ns) },
	{ FIELD_U64, offsetof(struct snapshot, residual_ns) },
	{ FIELD_U64, offsetof(struct snapshot, target_cpu_ns) },
};

static const struct field pace_fields[] = {
	{ FIELD_U32, offsetof(struct snapshot_function, pace) },
	{ FIELD_U32, offsetof(struct snapshot_function, pace_now) },
};

static const struct field birth_fields[] = {
	{ FIELD_U64, offsetof(struct owner, start) },
};

/* The id of a row of "functions". */
static const struct field member_fields[] = {
	{ FIELD_U64, 0 },
};

static const struct field interval_fields[] = {
	{ FIELD_U64, offsetof(struct interval_end, end_ns) },
	{ FIELD_U64, offsetof(struct interval_end, clock_ns) },
};

#define TABLE(table, keys, members, key, columns)                               \
	{                                                                       \
		.name = (table),                                                \
		.sql = "CREATE TABLE " table " (" columns ", PRIMARY KEY (" key \
		       ")) WITHOUT ROWID",                                      \
		.order = (key), .n_keys = (keys), .fields = (members),          \
		.n_fields = ARRAY_SIZE(members)                                 \
	}

const struct table schema_tables[TABLES] = {
	[TABLE_PROFILES] = TABLE(
		"profiles", 1, profile_fields, "id",
		"id INT, name TEXT, engine TEXT, engine_reason TEXT, way_in TEXT, active INT, "
		"count_only INT, started_ns INT, duration_ns INT, processes INT, sites INT, "
		"lost_events INT, pause_ns INT, ring_bytes INT"),
	[TABLE_TARGETS] = TABLE("targets", 2, string_fields, "profile, position",
				"profile INT, position INT, target TEXT"),
	[TABLE_NOTES] = TABLE("notes", 2, string_fields, "profile, position",
			      "profile INT, position INT, note TEXT"),
	[TABLE_SKIPPED] = TABLE("skipped", 2, skipped_fields, "profile, position",
				"profile INT, position INT, name TEXT, object TEXT, reason TEXT"),
	[TABLE_OBJECTS] =
		TABLE("objects", 1, object_fields, "id", "id INT, path TEXT, build_id TEXT"),
	[TABLE_FUNCTIONS] = TABLE(
		"functions", 2, function_fields, "id",
		"id INT, object INT, name TEXT, symbol TEXT, address INT, file TEXT, line INT, "
		"inlined INT"),
	[TABLE_ALIASES] = TABLE("aliases", 2, string_fields, "function, position",
				"function INT, position INT, name TEXT"),
	[TABLE_INLINED_INTO] = TABLE("inliners", 2, string_fields, "function, position",
				     "function INT, position INT, name TEXT"),
	[TABLE_STATS] = TABLE(
		"stats", 2, stats_fields, "profile, function",
		"profile INT, function INT, calls INT, exact INT, untimed TEXT, timed_calls INT, "
		"unwound_calls INT, cut_calls INT, estimated_calls INT, total_ns INT, self_ns INT, "
		"min_ns INT, max_ns INT"),
	[TABLE_BUCKETS] = TABLE("buckets", 2, bucket_fields, "profile, function, bucket",
				"profile INT, function INT, bucket INT, calls INT"),
	[TABLE_VALUES] =
		TABLE("captures", 2, value_fields, "profile, function, capture, value",
		      "profile INT, function INT, capture INT, value INT, calls INT, doubt INT"),
	[TABLE_NODES] = TABLE("nodes", 2, node_fields, "profile, id",
			      "profile INT, id INT, parent INT, function INT, calls INT, "
			      "self_ns INT, estimated INT, recursive INT"),
	[TABLE_CALL_SITES] = TABLE("sites", 2, call_site_fields, "profile, node",
				   "profile INT, node INT, site INT"),
	[TABLE_THRESHOLDS] = TABLE("thresholds", 2, threshold_fields, "profile, position",
				   "profile INT, position INT, function INT, slow_ns INT, "
				   "slow_calls INT"),
	[TABLE_SPANS] = TABLE("spans", 2, span_fields, "profile, position",
			      "profile INT, position INT, function INT, depth INT, "
			      "start_ns INT, duration_ns INT, tail INT, cut INT, "
			      "unwound INT, captured INT, arg1 INT, arg2 INT, "
			      "arg3 INT, arg4 INT, arg5 INT, arg6 INT, "
			      "result INT"),
	[TABLE_SLOW_CALLS] = TABLE("slow_calls", 2, slow_call_fields, "profile, position",
				   "profile INT, position INT, pid INT, thread INT, "
				   "time_ns INT, duration_ns INT, calls INT, first_span INT, "
				   "n_spans INT"),
	[TABLE_OWNERS] = TABLE("processes", 2, owner_fields, "profile, id",
			       "profile INT, id INT, pid INT, command TEXT"),
	[TABLE_SHARES] = TABLE(
		"shares", 2, share_fields, "profile, position",
		"profile INT, position INT, function INT, process INT, counted INT, exact INT, "
		"calls INT, timed_calls INT, unwound_calls INT, cut_calls INT, "
		"estimated_calls INT, total_ns INT, self_ns INT, p50_ns INT, p99_ns INT, "
		"max_ns INT"),
	[TABLE_BUDGETS] = TABLE("budgets", 1, budget_fields, "profile",
				"profile INT, rule INT, budget_ppm INT, cost_ns INT, "
				"residual_ns INT, target_cpu_ns INT"),
	[TABLE_PACES] = TABLE("paces", 2, pace_fields, "profile, function",
			      "profile INT, function INT, pace INT, pace_now INT"),
	[TABLE_BIRTHS] = TABLE("births", 2, birth_fields, "profile, process",
			       "profile INT, process INT, start INT"),
	[TABLE_MEMBERS] = TABLE("members", 2, member_fields, "profile, function",
				"profile INT, function INT, id INT"),
	[TABLE_INTERVALS] = TABLE("intervals", 1, interval_fields, "profile",
				  "profile INT, end_ns INT, clock_ns INT"),
};
