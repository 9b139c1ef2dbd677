// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <xtrace/bus.h>

#include "output.h"
#include "source.h"
#include "verbs.h"

#define FORMATS "use --format " XTRACE_FORMAT_RECORDING

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(output_free) struct output *output = NULL;
	CLEANUP(close) int fd = -1;
	int r;

	if (!arguments->format)
		return error_set(error, -EINVAL, FORMATS, "export needs a format");
	if (strcmp(arguments->format, XTRACE_FORMAT_RECORDING) != 0 &&
	    strcmp(arguments->format, XTRACE_FORMAT_PERFETTO) != 0)
		return error_set(error, -EINVAL, FORMATS, "'%s' is not a format",
				 arguments->format);
	r = output_new(arguments->output ?: "/dev/stdout", &output, error);
	if (r >= 0)
		r = source_export(&client, arguments, arguments->format, &fd, error);
	return r < 0 ? r : output_commit(output, fd, error);
}

const struct verb verb_export = {
	.name = "export",
	.synopsis = "[NAME]",
	.summary = "Save a session's results",
	.examples = "  xtracectl export --format recording -o run.xtrace\n",
	.groups = GROUP_FORMAT | GROUP_OUTPUT | GROUP_INPUT,
	.max_words = 1,
	.run = run,
};
