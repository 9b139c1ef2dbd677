// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <xtrace/bus.h>

#include "changes.h"
#include "history.h"
#include "output.h"
#include "verbs.h"

#define SVG "svg"

static int check(const struct arguments *arguments, struct error *error)
{
	const struct strings *words = &arguments->words;

	if (words->count != 2)
		return error_set(error, -EINVAL, "name the earlier one, and then the later one",
				 "diff needs two recordings");
	if (strcmp(words->items[0], "-") == 0 && strcmp(words->items[1], "-") == 0)
		return error_set(error, -EINVAL, "name a file for one of them",
				 "standard input holds only one recording");
	if (arguments->format && strcmp(arguments->format, SVG) != 0)
		return error_set(error, -EINVAL, "use --format svg, or none for a table",
				 "'%s' is not a format of diff", arguments->format);
	if (arguments->format && (arguments->json || arguments->top || arguments->sort))
		return error_set(error, -EINVAL, "leave them out",
				 "--json, --top and --sort do not go with a flame graph");
	if (arguments->output && !arguments->format)
		return error_set(error, -EINVAL, "add --format svg, or redirect standard output",
				 "diff saves only a flame graph with --output");
	return 0;
}

static int compare(const struct arguments *arguments, int *fd, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(close) int before = -1;
	CLEANUP(close) int after = -1;
	int r = history_open_pair(arguments, (int *[]){ &before, &after }, error);

	if (r >= 0)
		r = client_open_private(&client, error);
	return r < 0 ? r : client_compare(&client, arguments, before, after, fd, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(output_free) struct output *output = NULL;
	CLEANUP(close) int fd = -1;
	int r = check(arguments, error);

	if (r >= 0 && arguments->output)
		r = output_new(arguments->output, &output, error);
	if (r >= 0)
		r = compare(arguments, &fd, error);
	if (r < 0)
		return r;
	if (output)
		return output_commit(output, fd, error);
	if (!arguments->json && !arguments->format)
		return changes_show(arguments, fd, error);
	r = copy_stream(fd, STDOUT_FILENO, UINT64_MAX);
	return r < 0 ? error_errno(error, r, "cannot write the comparison") : 0;
}

const struct verb verb_diff = {
	.name = "diff",
	.synopsis = "A B",
	.summary = "Compare two recordings or ranges, the largest change first",
	.examples = "  xtracectl diff old.xtrace new.xtrace --sort self\n"
		    "  xtracectl diff web@-2h..-1h web@-1h..\n"
		    "  xtracectl diff old.xtrace new.xtrace --format svg -o change.svg\n",
	.groups = GROUP_DIFF | GROUP_JSON | GROUP_OUTPUT,
	.max_words = 2,
	.run = run,
};
