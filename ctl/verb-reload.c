// SPDX-License-Identifier: GPL-2.0
#include "client.h"
#include "verbs.h"

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	const int r = client_open_service(&client, arguments, error);

	return r < 0 ? r : client_reload(&client, error);
}

const struct verb verb_reload = {
	.name = "reload",
	.synopsis = "",
	.summary = "Have xtraced read its configuration again",
	.examples = "  sudo xtracectl reload\n",
	.run = run,
};
