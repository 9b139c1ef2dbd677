// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "client.h"
#include "dry-run.h"
#include "results.h"
#include "verbs.h"

static int print_reply(sd_bus_message *reply, struct error *error)
{
	CLEANUP(strings_clear) struct strings notes = {};
	uint64_t functions, skipped;
	const char *name, *engine;
	int r;

	if (sd_bus_message_read(reply, "sstt", &name, &engine, &functions, &skipped) <= 0)
		return reply_unreadable(error);
	r = reply_read_texts(reply, &notes, error);
	if (r < 0)
		return r;
	print_line(stdout, "%s: %" PRIu64 " function%s, engine %s", name, functions,
		   plural(functions), engine);
	fflush(stdout);
	for (size_t i = 0; i < notes.count; i++)
		print_line(stderr, "xtracectl: note: %s", notes.items[i]);
	if (skipped)
		print_line(stderr,
			   "xtracectl: skipped %" PRIu64
			   " function%s; 'xtracectl status %s' says why",
			   skipped, plural(skipped), name);
	return 0;
}

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	int r;

	if (!arguments->words.count)
		return error_set(
			error, -EINVAL,
			"name a process, as PID[/GLOB] or exe:NAME[/GLOB], or a kernel function",
			"enable needs a target");
	if (arguments->json && !arguments->dry_run)
		return error_set(error, -EINVAL, "use 'xtracectl status --json' afterwards",
				 "enable takes --json only with --dry-run");
	r = client_open_service(&client, arguments, error);
	if (r < 0)
		return r;
	if (arguments->dry_run)
		return dry_run(&client, arguments, error);
	r = client_start(&client, arguments, 0, &reply, error);
	return r < 0 ? r : print_reply(reply, error);
}

const struct verb verb_enable = {
	.name = "enable",
	.synopsis = "TARGET...",
	.summary = "Start a tracing session on running processes or the kernel",
	.examples = "  xtracectl enable 1234\n"
		    "  xtracectl enable 'exe:nginx/ngx_*'\n"
		    "  xtracectl enable cgroup:/system.slice/app.service -f 'parse_*'\n"
		    "  xtracectl enable file:/opt/app/libfoo.so -f 'foo_*'\n"
		    "  xtracectl enable vfs_read --pid 1234\n"
		    "  xtracectl enable --count 'kernel/tcp_*' module:ext4\n"
		    "  xtracectl enable --name parser '1234/parse_*' --exclude parse_digit\n",
	.groups = GROUP_TRACE | GROUP_DRY_RUN | GROUP_KERNEL | GROUP_JSON,
	.max_words = SIZE_MAX,
	.run = run,
};
