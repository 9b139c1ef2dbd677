// SPDX-License-Identifier: GPL-2.0
#include "source.h"
#include "verbs.h"
#include "view.h"

static int run(const struct arguments *arguments, struct error *error)
{
	struct client client = {};
	CLEANUP(close) int fd = -1;
	const int r = source_export(&client, arguments, view_format(arguments), &fd, error);

	/* A pager may stay open for hours. */
	client_close(&client);
	return r < 0 ? r : view_show(arguments, fd, stdout, error);
}

const struct verb verb_report = {
	.name = "report",
	.synopsis = "[NAME]",
	.summary = "Show calls and times, by function or as a tree",
	.examples = "  xtracectl report --sort self --top 50\n"
		    "  xtracectl report -i run.xtrace --tree\n"
		    "  xtracectl report --slow --top 3\n"
		    "  xtracectl report --by pid\n"
		    "  xtracectl report web --since -2h --until -1h\n"
		    "  xtracectl report --histogram 'parse_*'\n"
		    "  xtracectl report parser --json | jq '.functions[0]'\n",
	.groups = GROUP_SLOW | GROUP_VIEW | GROUP_JSON | GROUP_INPUT | GROUP_RANGE,
	.max_words = 1,
	.run = run,
};
