// SPDX-License-Identifier: GPL-2.0
#include "export/export.h"

#include <stdalign.h>
#include <string.h>

#include "export/histograms.h"
#include "export/flame.h"
#include "export/json.h"
#include "export/slow.h"
#include "export/stacks.h"
#include "store/recording.h"

#define STREAM_BUFFER 65536

/* Beside enum json_part: the nodes follow the text as struct xtrace_row. */
#define BINARY_ROWS (1U << 8)

static void write_rows(FILE *out, const struct xtrace_row *rows, size_t count)
{
	do
		fputc('\0', out);
	while (!ferror(out) && ftell(out) % (long)alignof(struct xtrace_row));
	fwrite(rows, sizeof(*rows), count, out);
}

static int write_parts(const struct snapshot *snapshot, const struct export_options *options,
		       unsigned int parts, int *fd, struct error *error)
{
	char buffer[STREAM_BUFFER];
	CLEANUP(order_clear) struct order order = {};
	struct writer writer;
	int r;

	if ((parts & JSON_FUNCTIONS) && order_functions(&order, snapshot, options->sort) < 0)
		return error_memory(error);
	if ((parts & (JSON_NODES | BINARY_ROWS)) && order_tree(&order, snapshot, options->sort) < 0)
		return error_memory(error);
	r = writer_open(&writer, error);
	if (r < 0)
		return r;
	setvbuf(writer.out, buffer, _IOFBF, sizeof(buffer));
	writer.failed = json_write(writer.out, snapshot, &order, parts) < 0;
	if (parts & BINARY_ROWS)
		write_rows(writer.out, order.rows, snapshot->nodes.count);
	return writer_close(&writer, fd, error);
}

static int write_folded(const struct snapshot *snapshot,
			UNUSED const struct export_options *options, int *fd, struct error *error)
{
	return folded_write(snapshot, false, fd, error);
}

static int write_folded_calls(const struct snapshot *snapshot,
			      UNUSED const struct export_options *options, int *fd,
			      struct error *error)
{
	return folded_write(snapshot, true, fd, error);
}

static int write_svg(const struct snapshot *snapshot, UNUSED const struct export_options *options,
		     int *fd, struct error *error)
{
	return flame_write(snapshot, &(struct flame_options){}, fd, error);
}

static int write_svg_calls(const struct snapshot *snapshot,
			   UNUSED const struct export_options *options, int *fd,
			   struct error *error)
{
	return flame_write(snapshot, &(struct flame_options){ .by_calls = true }, fd, error);
}

static int write_pprof(const struct snapshot *snapshot, UNUSED const struct export_options *options,
		       int *fd, struct error *error)
{
	return pprof_write(snapshot, fd, error);
}

static int write_status(const struct snapshot *snapshot, const struct export_options *options,
			int *fd, struct error *error)
{
	return write_parts(snapshot, options, 0, fd, error);
}

static int write_report(const struct snapshot *snapshot, const struct export_options *options,
			int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS, fd, error);
}

static int write_tree(const struct snapshot *snapshot, const struct export_options *options,
		      int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS | JSON_NODES, fd, error);
}

static int write_tree_rows(const struct snapshot *snapshot, const struct export_options *options,
			   int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS | BINARY_ROWS, fd, error);
}

static int write_slow(const struct snapshot *snapshot, const struct export_options *options,
		      int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS | JSON_SLOW, fd, error);
}

static int write_by_pid(const struct snapshot *snapshot, const struct export_options *options,
			int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS | JSON_BY_PID, fd, error);
}

static int write_by_object(const struct snapshot *snapshot, const struct export_options *options,
			   int *fd, struct error *error)
{
	return write_parts(snapshot, options, JSON_FUNCTIONS | JSON_BY_OBJECT, fd, error);
}

static int write_recording(const struct snapshot *snapshot,
			   UNUSED const struct export_options *options, int *fd,
			   struct error *error)
{
	return recording_write(snapshot, fd, error);
}

static const struct export_format formats[] = {
	{ XTRACE_FORMAT_FOLDED, true, write_folded },
	{ XTRACE_FORMAT_FOLDED_CALLS, true, write_folded_calls },
	{ XTRACE_FORMAT_SVG, true, write_svg },
	{ XTRACE_FORMAT_SVG_CALLS, true, write_svg_calls },
	{ XTRACE_FORMAT_PPROF, true, write_pprof },
	{ XTRACE_FORMAT_STATUS, false, write_status },
	{ XTRACE_FORMAT_REPORT, false, write_report },
	{ XTRACE_FORMAT_BY_PID, false, write_by_pid },
	{ XTRACE_FORMAT_BY_OBJECT, false, write_by_object },
	{ XTRACE_FORMAT_HISTOGRAM, false, histograms_write },
	{ XTRACE_FORMAT_SLOW, true, write_slow },
	{ XTRACE_FORMAT_PERFETTO, true, slow_write_perfetto },
	{ XTRACE_FORMAT_TREE, true, write_tree },
	{ XTRACE_FORMAT_TREE_ROWS, true, write_tree_rows },
	{ XTRACE_FORMAT_RECORDING, true, write_recording },
};

int export_format_find(const char *name, const struct export_format **format, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcmp(name, formats[i].name) == 0) {
			*format = &formats[i];
			return 0;
		}
	}
	return error_set(
		error, -EINVAL,
		"use recording, folded, svg, pprof, status, report, by-pid, by-object, histogram, slow, perfetto, tree or tree-rows",
		"'%s' is not a format", name);
}
