// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <xtrace/bus.h>

#include "output.h"
#include "results.h"
#include "source.h"
#include "verbs.h"
#include "view.h"

#define FORMATS "use --format recording, folded, svg, pprof or perfetto"

static const struct format {
	const char *name;
	const char *by_calls; /* its form for --value calls, or NULL */
	bool text;
} formats[] = {
	{ XTRACE_FORMAT_RECORDING, NULL, false },
	{ XTRACE_FORMAT_FOLDED, XTRACE_FORMAT_FOLDED_CALLS, true },
	{ XTRACE_FORMAT_SVG, XTRACE_FORMAT_SVG_CALLS, true },
	{ XTRACE_FORMAT_PPROF, NULL, false },
	{ XTRACE_FORMAT_PERFETTO, NULL, true },
};

static int choose_format(const struct arguments *arguments, struct format *chosen,
			 struct error *error)
{
	const char *value = arguments->value;

	if (!arguments->format)
		return error_set(error, -EINVAL, FORMATS, "export needs a format");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(arguments->format, formats[i].name) == 0)
			*chosen = formats[i];
	if (!chosen->name)
		return error_set(error, -EINVAL, FORMATS, "'%s' is not a format",
				 arguments->format);
	if (value && !chosen->by_calls)
		return error_set(error, -EINVAL, "leave it out, or use --format folded or svg",
				 "the format %s does not take --value", chosen->name);
	if (value && strcmp(value, "calls") == 0)
		chosen->name = chosen->by_calls;
	else if (value && strcmp(value, "time") != 0)
		return error_set(error, -EINVAL, "give --value time or --value calls",
				 "'%s' is not a value to export", value);
	return 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
	const char *path = arguments->output ?: "-";
	CLEANUP(client_close) struct client client = {};
	CLEANUP(output_free) struct output *output = NULL;
	CLEANUP(results_clear) struct results summary = {};
	CLEANUP(close) int fd = -1;
	CLEANUP(close) int status = -1;
	struct format format = {};
	int r = choose_format(arguments, &format, error);

	if (r >= 0 && !(format.text && strcmp(path, "-") == 0))
		r = output_new(arguments->output ?: "/dev/stdout", &output, error);
	if (r >= 0)
		r = source_export_with_status(&client, arguments, format.name, &fd, &status, error);
	if (r >= 0)
		r = results_load(&summary, status, error);
	if (r < 0)
		return r;
	view_caveats(summary.session);
	if (output)
		return output_commit(output, fd, error);
	r = copy_stream(fd, STDOUT_FILENO, UINT64_MAX);
	return r < 0 ? error_errno(error, r, "cannot write to standard output") : 0;
}

const struct verb verb_export = {
	.name = "export",
	.synopsis = "[NAME]",
	.summary = "Save a session's results, or draw a flame graph",
	.examples = "  xtracectl export --format recording -o run.xtrace\n"
		    "  xtracectl export --format svg -i run.xtrace -o flame.svg\n"
		    "  xtracectl export --format folded --value calls\n",
	.groups = GROUP_FORMAT | GROUP_OUTPUT | GROUP_INPUT | GROUP_RANGE,
	.max_words = 1,
	.run = run,
};
