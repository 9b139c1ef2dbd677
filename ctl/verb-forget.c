// SPDX-License-Identifier: GPL-2.0
#include "client.h"
#include "verbs.h"

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};

	if (!arguments->words.count)
		return error_set(error, -EINVAL, "'xtracectl status' lists them",
				 "forget needs the names of sessions");
	return client_open_service(&client, arguments, error) ?:
		       client_call_each(&client, "Forget", &arguments->words);
}

const struct verb verb_forget = {
	.name = "forget",
	.synopsis = "NAME...",
	.summary = "Drop the results of disabled sessions",
	.examples = "  xtracectl forget parser\n",
	.max_words = SIZE_MAX,
	.run = run,
};
