// SPDX-License-Identifier: GPL-2.0
#include "export/json.h"

#include <inttypes.h>

#include "export/histograms.h"
#include "export/slow.h"
#include "export/split.h"
#include "export/values.h"

static void add_summary(struct writer *writer, const struct snapshot *snapshot)
{
	uint64_t calls = 0, timed_calls = 0, called = 0;

	for (size_t i = 0; i < snapshot->functions.count; i++) {
		calls += snapshot->functions.items[i].calls;
		timed_calls += snapshot->functions.items[i].timed_calls;
		called += snapshot->functions.items[i].calls > 0;
	}
	add_text(writer, "name", snapshot->name);
	add_texts(writer, "targets", &snapshot->targets);
	add_text(writer, "engine", snapshot->engine);
	add_text(writer, "engine_reason", snapshot->engine_reason);
	add_text(writer, "way_in", snapshot->way_in);
	add_flag(writer, "active", snapshot->active);
	add_flag(writer, "count_only", snapshot->count_only);
	add_number(writer, "started_ns", snapshot->started_ns);
	add_number(writer, "duration_ns", snapshot->duration_ns);
	add_number(writer, "processes", snapshot->processes);
	add_number(writer, "sites", snapshot->sites);
	add_number(writer, "traced_functions", snapshot->functions.count);
	add_number(writer, "called_functions", called);
	add_number(writer, "calls", calls);
	add_number(writer, "timed_calls", timed_calls);
	add_number(writer, "lost_events", snapshot->lost_events);
	add_number(writer, "pause_ns", snapshot->pause_ns);
	add_number(writer, "ring_bytes", snapshot->ring_bytes);
	add_flag(writer, "rule", snapshot->is_rule);
	if (snapshot->rule_state)
		add_text(writer, "rule_state", snapshot->rule_state);
	add_number(writer, "budget_ppm", snapshot->budget_ppm);
	add_number(writer, "cost_ns", snapshot->cost_ns);
	add_number(writer, "residual_ns", snapshot->residual_ns);
	add_number(writer, "target_cpu_ns", snapshot->target_cpu_ns);
	add_texts(writer, "notes", &snapshot->notes);
}

void json_add_label(struct writer *writer, const struct label *label)
{
	char address[sizeof("0xffffffffffffffff")];

	/* As text, since most readers of JSON would round a kernel's address. */
	snprintf(address, sizeof(address), "0x%" PRIx64, label->address);
	add_text(writer, "name", label->name);
	add_text(writer, "symbol", label->symbol);
	if (label->aliases.count)
		add_texts(writer, "aliases", &label->aliases);
	add_text(writer, "object", label->object);
	add_text(writer, "build_id", label->build_id);
	add_text(writer, "address", address);
	if (label->file) {
		add_text(writer, "file", label->file);
		add_number(writer, "line", label->line);
	}
	add_flag(writer, "inlined", label->inlined);
	add_flag(writer, "partial", label->inlined_into.count);
	if (label->inlined_into.count)
		add_texts(writer, "inlined_into", &label->inlined_into);
}

static const char *pace_name(uint32_t pace)
{
	static const char *const names[PACES] = { "full", "counted", "sampled" };

	return names[MIN(pace, PACES - 1)];
}

static void add_function(struct writer *writer, const struct snapshot_function *function)
{
	json_add_label(writer, &function->label);
	add_number(writer, "calls", function->calls);
	add_flag(writer, "exact", function->exact);
	if (function->untimed)
		add_text(writer, "untimed", function->untimed);
	add_number(writer, "timed_calls", function->timed_calls);
	add_number(writer, "unwound_calls", function->unwound_calls);
	add_number(writer, "cut_calls", function->cut_calls);
	add_number(writer, "estimated_calls", function->estimated_calls);
	add_number(writer, "total_ns", function->total_ns);
	add_number(writer, "self_ns", function->self_ns);
	add_text(writer, "pace", pace_name(function->pace));
	if (function->pace != PACE_FULL) {
		add_number(writer, "projected_total_ns",
			   snapshot_project(function, function->total_ns));
		add_number(writer, "projected_self_ns",
			   snapshot_project(function, function->self_ns));
	}
	add_number(writer, "min_ns", function->timed_calls ? function->min_ns : 0);
	add_number(writer, "p50_ns", snapshot_percentile(function, 0.50));
	add_number(writer, "p99_ns", snapshot_percentile(function, 0.99));
	add_number(writer, "max_ns", function->max_ns);
	json_add_captures(writer, function);
}

void json_write_skipped(struct writer *writer, const struct snapshot *snapshot)
{
	fputs(",\n  \"skipped\": [", writer->out);
	for (size_t i = 0; i < snapshot->skipped.count; i++) {
		add_text(writer, "name", snapshot->skipped.items[i].name);
		add_text(writer, "object", snapshot->skipped.items[i].object);
		add_text(writer, "reason", snapshot->skipped.items[i].reason);
		flush_item(writer, i);
	}
	fputs(" ]", writer->out);
}

static void write_stepped_down(struct writer *writer, const struct snapshot *snapshot)
{
	fputs(",\n  \"stepped_down\": [", writer->out);
	for (size_t i = 0, written = 0; i < snapshot->functions.count; i++) {
		const struct snapshot_function *function = &snapshot->functions.items[i];

		if (function->pace == PACE_FULL)
			continue;
		add_text(writer, "name", function->label.name);
		add_text(writer, "object", function->label.object);
		add_number(writer, "calls", function->calls);
		add_text(writer, "pace", pace_name(function->pace));
		if (snapshot->active)
			add_text(writer, "pace_now", pace_name(function->pace_now));
		flush_item(writer, written++);
	}
	fputs(" ]", writer->out);
}

static void write_functions(struct writer *writer, const struct snapshot *snapshot,
			    const struct order *order)
{
	fputs(",\n  \"functions\": [", writer->out);
	for (size_t i = 0, written = 0; i < snapshot->functions.count; i++) {
		const uint32_t index = order->functions[i];

		if (order->histograms && !order->histograms[index])
			continue;
		add_function(writer, &snapshot->functions.items[index]);
		if (order->histograms)
			json_add_histogram(writer, &snapshot->functions.items[index]);
		flush_item(writer, written++);
	}
	fputs(" ]", writer->out);
}

static void write_index(FILE *out, const char *key, uint32_t index)
{
	fputs(key, out);
	if (index == XTRACE_ROW_NONE)
		fputs("null", out);
	else
		fprintf(out, "%" PRIu32, index);
}

/* Nodes hold no text and come by the million, so they do not pass through json-c. */
static void write_nodes(FILE *out, const struct xtrace_row *rows, size_t count)
{
	fputs(",\n  \"nodes\": [", out);
	for (size_t i = 0; i < count; i++) {
		const struct xtrace_row *row = &rows[i];

		fputs(i ? ",\n    " : "\n    ", out);
		write_index(out, "{ \"parent\": ", row->parent);
		write_index(out, ", \"function\": ", row->function);
		if (row->site)
			write_index(out, ", \"call_site\": ", row->site);
		fprintf(out,
			", \"calls\": %" PRIu64 ", \"total_ns\": %" PRIu64 ", \"self_ns\": %" PRIu64
			", \"estimated\": %s, \"recursive\": %s }",
			row->calls, row->total_ns, row->self_ns,
			row->flags & XTRACE_ROW_ESTIMATED ? "true" : "false",
			row->flags & XTRACE_ROW_RECURSIVE ? "true" : "false");
	}
	fputs(" ]", out);
}

int json_write(FILE *out, const struct snapshot *snapshot, const struct order *order,
	       unsigned int parts)
{
	struct writer writer = { .out = out };

	add_summary(&writer, snapshot);
	flush_fields(&writer);
	json_write_skipped(&writer, snapshot);
	write_stepped_down(&writer, snapshot);
	if (parts & JSON_FUNCTIONS)
		write_functions(&writer, snapshot, order);
	if (parts & JSON_NODES)
		write_nodes(out, order->rows, snapshot->nodes.count);
	if (parts & JSON_SLOW)
		slow_write_json(&writer, snapshot, order->functions);
	if (parts & JSON_BY_PID)
		split_write_pids(&writer, snapshot, order);
	if (parts & JSON_BY_OBJECT)
		split_write_objects(&writer, snapshot, order);
	fputs(" }\n", out);
	return writer.failed ? -ENOMEM : 0;
}
