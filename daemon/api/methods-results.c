// SPDX-License-Identifier: GPL-2.0
/* The methods that give results, of sessions and of recordings. */
#include <string.h>
#include <xtrace/bus.h>

#include "api/call.h"
#include "export/callers.h"
#include "store/recording.h"

static int read_format(struct call *call)
{
	CLEANUP(free) char *format = NULL;
	int r = message_read_text(call->message, &format, &call->error);

	if (r >= 0)
		r = export_format_find(format, &call->format, &call->error);
	if (r >= 0)
		r = message_read_options(call->message, OPTIONS_EXPORT, &call->options,
					 &call->error);
	call->export.histogram = call->options.histogram;
	return r < 0 ? r : sort_key_parse(call->options.sort, &call->export.sort, &call->error);
}

static int read_export(struct call *call)
{
	return call_read_name(call) ?: read_format(call);
}

static int read_convert(struct call *call)
{
	return call_read_file(call) ?: read_format(call);
}

/* The name is that of the format. */
static int read_compare(struct call *call)
{
	int r = 0;

	for (enum side side = 0; r >= 0 && side < SIDES; side++) {
		r = call_read_file(call);
		call->compared[side] = TAKE_FD(call->file);
		if (r >= 0)
			r = message_read_text(call->message, &call->paths[side], &call->error);
	}
	if (r >= 0)
		r = call_read_name(call);
	if (r >= 0)
		r = message_read_options(call->message, OPTIONS_EXPORT, &call->options,
					 &call->error);
	if (r >= 0 && call->options.callers)
		return error_set(&call->error, -EINVAL, "leave it out",
				 "Compare has no option 'callers'");
	return r < 0 ? r : sort_key_parse(call->options.sort, &call->export.sort, &call->error);
}

/* A format that is not listed here is taken to show them. */
static bool shows_values(const char *format)
{
	static const char *const without[] = {
		XTRACE_FORMAT_STATUS, XTRACE_FORMAT_FOLDED,    XTRACE_FORMAT_FOLDED_CALLS,
		XTRACE_FORMAT_SVG,    XTRACE_FORMAT_SVG_CALLS, XTRACE_FORMAT_PPROF,
	};

	for (size_t i = 0; i < ARRAY_SIZE(without); i++)
		if (strcmp(format, without[i]) == 0)
			return false;
	return true;
}

static int write_snapshot(struct call *call, struct snapshot *snapshot)
{
	const char *callers = call->options.callers, *format = call->format->name;
	int r;

	if (callers && strcmp(format, XTRACE_FORMAT_TREE) != 0 &&
	    strcmp(format, XTRACE_FORMAT_TREE_ROWS) != 0)
		return error_set(&call->error, -EINVAL, "use the format tree or tree-rows",
				 "the format %s cannot show callers", format);
	if (shows_values(format) && call_check_values(call, snapshot) < 0)
		return -EACCES;
	r = callers ? callers_invert(snapshot, callers, &call->error) : 0;
	return r < 0 ? r : call->format->write(snapshot, &call->export, &call->fd, &call->error);
}

static int run_export(struct call *call, struct tracer *tracer)
{
	const enum snapshot_detail detail =
		call->format->needs_tree ? SNAPSHOT_TREE : SNAPSHOT_FLAT;
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	const int r = tracer_snapshot(tracer, call->name, detail, &snapshot, &call->error);

	return r < 0 ? r : write_snapshot(call, snapshot);
}

static int run_convert(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	const int r = strcmp(call->format->name, XTRACE_FORMAT_STATUS) == 0 ?
			      recording_read_flat(call->file, &snapshot, &call->error) :
			      recording_read(call->file, &snapshot, &call->error);

	return r < 0 ? r : write_snapshot(call, snapshot);
}

static int load_side(struct call *call, enum side side, struct snapshot **snapshot)
{
	struct error error;
	const int r = recording_read(call->compared[side], snapshot, &error);

	if (r < 0)
		error_format(&call->error, error.remedy, "%s: %s", call->paths[side], error.cause);
	return r;
}

static int run_compare(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(snapshot_free) struct snapshot *before = NULL;
	CLEANUP(snapshot_free) struct snapshot *after = NULL;
	CLEANUP(comparison_clear) struct comparison comparison = {};
	const int r = load_side(call, SIDE_BEFORE, &before) ?: load_side(call, SIDE_AFTER, &after);

	if (r < 0)
		return r;
	if (comparison_build(&comparison, before, after) < 0)
		return error_memory(&call->error);
	return comparison_write(&comparison, call->name, &call->export, &call->fd, &call->error);
}

const struct method method_export = {
	.read = read_export,
	.run = run_export,
	.reply = call_reply_fd,
	.action = ACTION_READ,
};

const struct method method_convert = {
	.read = read_convert,
	.run = run_convert,
	.reply = call_reply_fd,
	.private_only = true,
};

const struct method method_compare = {
	.read = read_compare,
	.run = run_compare,
	.reply = call_reply_fd,
	.private_only = true,
};
