// SPDX-License-Identifier: GPL-2.0
#include "slow.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

#define CALLS_BY_DEFAULT 10
#define THRESHOLDS_LISTED 5U
#define INDENT_MAX 40U
/* Without --top all, a timeline longer than this hides the calls under a hundredth of it. */
#define SPANS_IN_FULL 40
#define BRIEF_PARTS 100
/* A value further from 0 is probably an address. */
#define DECIMAL_MAX ((int64_t)UINT32_MAX)

static const char *name_of(struct rows *rows, const json_object *item)
{
	const uint64_t function = field_number(item, "function");

	return function < rows->names.count ? show_name(rows, function) : "?";
}

static void print_captures(FILE *out, const json_object *span)
{
	static const char *const keys[] = {
		"arg1", "arg2", "arg3", "arg4", "arg5", "arg6", "result"
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *text = field_text(span, keys[i]);
		const int64_t value = (int64_t)strtoull(text, NULL, 16);

		if (!*text)
			continue;
		if (value >= -DECIMAL_MAX && value <= DECIMAL_MAX)
			fprintf(out, " %s=%" PRId64, keys[i], value);
		else
			fprintf(out, " %s=0x%" PRIx64, keys[i], (uint64_t)value);
	}
}

static void print_span(struct rows *rows, const json_object *span)
{
	const uint64_t depth = field_number(span, "depth");
	FILE *out = rows->screen.out;

	fprintf(out, "%10s  %10s  %*s", format_duration(field_number(span, "start_ns")).text,
		format_duration(field_number(span, "duration_ns")).text,
		2 * (int)MIN(depth, (uint64_t)INDENT_MAX), "");
	if (depth > INDENT_MAX)
		fprintf(out, "[%" PRIu64 "] ", depth);
	fputs(name_of(rows, span), out);
	print_captures(out, span);
	if (field_flag(span, "tail"))
		fputs(" (tail call)", out);
	if (field_flag(span, "cut"))
		fputs(" (until its jump to untraced code)", out);
	if (field_flag(span, "unwound"))
		fputs(" (unwound; at least this long)", out);
	fputc('\n', out);
}

static void print_title(struct rows *rows, const json_object *call)
{
	const uint64_t time_ns = field_number(call, "time_ns");
	const time_t seconds = (time_t)(time_ns / NS_PER_S);
	char day[sizeof("2000-01-01 00:00:00")] = "?";
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(day, sizeof(day), "%F %T", &local);
	fprintf(rows->screen.out,
		"\n%s took %s at %s.%06" PRIu64 ", pid %" PRIu64 ", thread %" PRIu64 "\n",
		name_of(rows, call), format_duration(field_number(call, "duration_ns")).text, day,
		time_ns % NS_PER_S / NS_PER_US, field_number(call, "pid"),
		field_number(call, "thread"));
	fprintf(rows->screen.out, "%10s  %10s  %s\n", "START", "DURATION", "FUNCTION");
}

static void print_call(struct rows *rows, const json_object *call)
{
	const size_t count = field_count(call, "timeline");
	const bool brief = rows->top != TOP_ALL && count > SPANS_IN_FULL;
	const uint64_t least_ns = brief ? field_number(call, "duration_ns") / BRIEF_PARTS : 0;
	FILE *out = rows->screen.out;
	size_t hidden = 0;

	print_title(rows, call);
	for (size_t i = 0; i < count; i++) {
		const json_object *span = field_item(call, "timeline", i);

		if (field_number(span, "duration_ns") < least_ns)
			hidden++;
		else
			print_span(rows, span);
	}
	if (hidden)
		fprintf(out, "Not shown: %zu call%s under %s; --top all shows them.\n", hidden,
			plural(hidden), format_duration(least_ns).text);
	if (!field_flag(call, "truncated"))
		return;
	if (field_number(call, "calls"))
		fprintf(out,
			"Truncated: only %zu of its %" PRIu64 " calls were kept, the longest.\n",
			count, field_number(call, "calls"));
	else
		fputs("Truncated: it switched stacks or lay too deep, so the calls beneath it were not kept.\n",
		      out);
}

static void explain_none(struct rows *rows)
{
	const json_object *session = rows->results->session;
	const size_t count = field_count(session, "thresholds");
	FILE *out = rows->screen.out;

	if (!count) {
		fputs("No slow call was kept, since no timed function has a threshold. Trace again with --slow GLOB=DURATION.\n",
		      out);
		if (field_count(session, "skipped"))
			fputs("If you gave one, its function may be among the skipped.\n", out);
		return;
	}
	fputs("No slow call was kept, since no call has returned after more than its threshold.\n",
	      out);
	for (size_t i = 0; i < MIN(count, (size_t)THRESHOLDS_LISTED); i++) {
		const json_object *threshold = field_item(session, "thresholds", i);
		const json_object *function =
			field_item(session, "functions", field_number(threshold, "function"));

		fprintf(out, "  %s: threshold %s, longest call %s\n", name_of(rows, threshold),
			format_duration(field_number(threshold, "slow_ns")).text,
			format_time(function, "max_ns").text);
	}
	if (count > THRESHOLDS_LISTED)
		fprintf(out, "  and %zu more\n", count - THRESHOLDS_LISTED);
}

int print_slow(struct rows *rows)
{
	const json_object *session = rows->results->session;
	const size_t kept = field_count(session, "slow_calls");
	const size_t shown = MIN(kept, rows->top == TOP_DEFAULT ? CALLS_BY_DEFAULT : rows->top);
	const int r = name_rows(rows);
	uint64_t slow = 0;

	for (size_t i = 0; i < field_count(session, "thresholds"); i++)
		slow += field_number(field_item(session, "thresholds", i), "slow_calls");
	if (r >= 0 && !kept)
		explain_none(rows);
	if (r >= 0 && kept)
		print_line(rows->screen.out,
			   "%s: %" PRIu64
			   " slow call%s%s, %zu kept; the slowest first, in wall time",
			   field_text(session, "name"), slow, plural(slow),
			   field_flag(session, "active") ? " so far" : "", kept);
	for (size_t i = 0; r >= 0 && i < shown; i++)
		print_call(rows, field_item(session, "slow_calls", i));
	if (r >= 0 && shown < kept)
		fprintf(rows->screen.out,
			"\nShowing %zu of %zu kept calls; --top all shows the rest.\n", shown,
			kept);
	if (rows->folded)
		fputs(NAMES_FOLDED, rows->screen.out);
	strings_clear(&rows->names);
	return r;
}
