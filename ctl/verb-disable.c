// SPDX-License-Identifier: GPL-2.0
#include "client.h"
#include "terminal.h"
#include "verbs.h"

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(strings_clear) struct strings active = {};
	int r;

	if (arguments->all == (arguments->words.count > 0))
		return error_set(error, -EINVAL,
				 "give one of the two; 'xtracectl status' lists the sessions",
				 "disable needs either the names of sessions or --all");
	r = client_open_service(&client, arguments, error);
	if (r < 0)
		return r;
	if (!arguments->all)
		return client_call_each(&client, "Disable", &arguments->words);
	r = client_list(&client, true, &active, error);
	if (r < 0)
		return r;
	if (!active.count)
		print_line(stderr, "xtracectl: no tracing session is active");
	return client_call_each(&client, "Disable", &active);
}

const struct verb verb_disable = {
	.name = "disable",
	.synopsis = "NAME...|--all",
	.summary = "Stop tracing; the results stay readable",
	.examples = "  xtracectl disable parser\n"
		    "  xtracectl disable --all\n",
	.groups = GROUP_ALL,
	.max_words = SIZE_MAX,
	.run = run,
};
