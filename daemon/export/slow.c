// SPDX-License-Identifier: GPL-2.0
#include "export/slow.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

/* The Trace Event format repeats a name in every span. */
#define TRACE_NAME_MAX 1024

static const char *const value_keys[CAPTURE_RESULT + 1] = { "arg1", "arg2", "arg3",  "arg4",
							    "arg5", "arg6", "result" };

static void add_details(struct writer *writer, const struct span *span)
{
	add_flag(writer, "tail", span->tail);
	add_flag(writer, "cut", span->cut);
	add_flag(writer, "unwound", span->unwound);
	for (size_t i = 0; i < ARRAY_SIZE(value_keys); i++) {
		char text[sizeof("0xffffffffffffffff")];

		if (!(span->captured & CAPTURE_BIT(i)))
			continue;
		/* As text, since most readers of JSON would round it. */
		snprintf(text, sizeof(text), "0x%" PRIx64, span->values[i]);
		add_text(writer, value_keys[i], text);
	}
}

static void write_call(struct writer *writer, const struct slow_call *call,
		       const struct span *spans, const uint32_t *places)
{
	add_number(writer, "function", places[spans->function]);
	add_number(writer, "pid", call->pid);
	add_number(writer, "thread", call->thread);
	add_number(writer, "time_ns", call->time_ns);
	add_number(writer, "duration_ns", call->duration_ns);
	add_number(writer, "calls", call->calls);
	add_flag(writer, "truncated", slow_call_is_truncated(call));
	flush_fields(writer);
	fputs(", \"timeline\": [", writer->out);
	for (uint32_t i = 0; i < call->n_spans; i++) {
		add_number(writer, "function", places[spans[i].function]);
		add_number(writer, "depth", spans[i].depth);
		add_number(writer, "start_ns", spans[i].start_ns);
		add_number(writer, "duration_ns", spans[i].duration_ns);
		add_details(writer, &spans[i]);
		flush_item(writer, i);
	}
	fputs(" ] }", writer->out);
}

void slow_write_json(struct writer *writer, const struct snapshot *snapshot, const uint32_t *order)
{
	const struct timelines *timelines = &snapshot->timelines;
	CLEANUP(free) uint32_t *places = calloc(snapshot->functions.count + 1, sizeof(*places));

	if (!places) {
		writer->failed = true;
		return;
	}
	for (uint32_t i = 0; i < snapshot->functions.count; i++)
		places[order[i]] = i;
	fputs(",\n  \"thresholds\": [", writer->out);
	for (size_t i = 0; i < timelines->thresholds.count; i++) {
		const struct threshold *threshold = &timelines->thresholds.items[i];

		add_number(writer, "function", places[threshold->function]);
		add_number(writer, "slow_ns", threshold->slow_ns);
		add_number(writer, "slow_calls", threshold->slow_calls);
		flush_item(writer, i);
	}
	fputs(" ],\n  \"slow_calls\": [", writer->out);
	for (size_t i = 0; i < timelines->calls.count; i++) {
		const struct slow_call *call = &timelines->calls.items[i];

		fputs(i ? ",\n   " : "\n   ", writer->out);
		write_call(writer, call, &timelines->spans.items[call->first_span], places);
	}
	fputs(" ]", writer->out);
}

static void add_name(struct writer *writer, const char *prefix, const struct snapshot *snapshot,
		     const struct span *span)
{
	char name[TRACE_NAME_MAX];

	snprintf(name, sizeof(name), "%s%.*s", prefix, (int)(sizeof(name) - 1 - strlen(prefix)),
		 snapshot->functions.items[span->function].label.name);
	add_text(writer, "name", name);
}

static void write_microseconds(FILE *out, const char *key, uint64_t ns)
{
	fprintf(out, ", \"%s\": %" PRIu64 ".%03" PRIu64, key, ns / NS_PER_US, ns % NS_PER_US);
}

static void begin_event(struct writer *writer, const char *phase, uint32_t pid, size_t track)
{
	add_text(writer, "ph", phase);
	add_number(writer, "pid", pid);
	add_number(writer, "tid", track);
	flush_fields(writer);
}

/* End an event with the fields added since its beginning. */
static void end_event(struct writer *writer)
{
	fputs(", \"args\": ", writer->out);
	flush_fields(writer);
	fputs(" } }", writer->out);
}

/* Each call has a track of its own, since one kept call can lie within another. */
static void write_track(struct writer *writer, const struct snapshot *snapshot, size_t rank)
{
	const struct slow_call *call = &snapshot->timelines.calls.items[rank - 1];
	const struct span *spans = &snapshot->timelines.spans.items[call->first_span];
	const uint64_t start_ns = call->time_ns - MIN(snapshot->started_ns, call->time_ns);
	char prefix[64];

	snprintf(prefix, sizeof(prefix), "thread %" PRIu32 "%s: ", call->thread,
		 slow_call_is_truncated(call) ? ", truncated" : "");
	add_text(writer, "name", "thread_name");
	begin_event(writer, "M", call->pid, rank);
	add_name(writer, prefix, snapshot, spans);
	end_event(writer);
	for (uint32_t i = 0; i < call->n_spans; i++) {
		fputs(",\n", writer->out);
		add_name(writer, "", snapshot, &spans[i]);
		begin_event(writer, "X", call->pid, rank);
		write_microseconds(writer->out, "ts", start_ns + spans[i].start_ns);
		write_microseconds(writer->out, "dur", spans[i].duration_ns);
		add_details(writer, &spans[i]);
		if (!i) {
			add_number(writer, "thread", call->thread);
			add_flag(writer, "truncated", slow_call_is_truncated(call));
		}
		end_event(writer);
	}
}

int slow_write_perfetto(const struct snapshot *snapshot,
			UNUSED const struct export_options *options, int *fd, struct error *error)
{
	struct writer writer;
	int r;

	if (!snapshot->timelines.thresholds.count)
		return error_set(error, -ENODATA, "trace again with --slow GLOB=DURATION",
				 "there is no timeline, since no timed function has a threshold");
	if (!snapshot->timelines.calls.count)
		return error_set(error, -ENODATA, "trace for longer, or with a lower threshold",
				 "there is no timeline, since no call was over its threshold");
	r = writer_open(&writer, error);
	if (r < 0)
		return r;
	fputs("{ \"displayTimeUnit\": \"ns\", \"traceEvents\": [", writer.out);
	for (size_t i = 0; i < snapshot->timelines.calls.count; i++) {
		fputs(i ? ",\n" : "\n", writer.out);
		write_track(&writer, snapshot, i + 1);
	}
	fputs(" ] }\n", writer.out);
	return writer_close(&writer, fd, error);
}
