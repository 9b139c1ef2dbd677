// SPDX-License-Identifier: GPL-2.0
#include "client.h"
#include "terminal.h"
#include "verbs.h"

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(strings_clear) struct strings lines = {};
	int r = client_open_running(&client, arguments, error);

	if (r == -ECONNREFUSED)
		r = client_open_private(&client, error);
	if (r >= 0)
		r = client_reset(&client, &lines, error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < lines.count; i++)
		print_line(stdout, "%s", lines.items[i]);
	if (!lines.count)
		puts("There was no probe or patch to remove.");
	if (client.daemon && geteuid() != 0)
		puts("Only this user's were looked for; run as root for those of the service.");
	return 0;
}

const struct verb verb_reset = {
	.name = "reset",
	.synopsis = "",
	.summary = "Remove every probe and patch, even if xtraced is dead",
	.examples = "  sudo xtracectl reset\n",
	.run = run,
};
