// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <inttypes.h>
#include <sys/wait.h>

#include "child.h"
#include "client.h"
#include "output.h"
#include "program.h"
#include "verbs.h"
#include "view.h"

#define EXIT_SIGNAL_BASE 128

struct recorder {
	const struct arguments *arguments;
	struct output *output; /* NULL without -o */
	struct client client;
};

static int export(struct recorder *recorder, const char *format, int *fd, struct error *error)
{
	const bool format_is_view = strcmp(format, view_format(recorder->arguments)) == 0;
	const struct export_request request = {
		.name = "",
		.recording = -1,
		.format = format,
		.sort = recorder->arguments->sort,
		.histogram = recorder->arguments->histogram,
		.callers = format_is_view ? recorder->arguments->callers : NULL,
	};

	return client_export(&recorder->client, &request, fd, error);
}

static int save(struct recorder *recorder, struct error *error)
{
	CLEANUP(close) int fd = -1;

	return export(recorder, XTRACE_FORMAT_RECORDING, &fd, error) ?:
		       output_commit(recorder->output, fd, error);
}

static int show(struct recorder *recorder, struct error *error)
{
	CLEANUP(close) int fd = -1;

	return export(recorder, view_format(recorder->arguments), &fd, error) ?:
		       view_show(recorder->arguments, fd, stderr, error);
}

static int summarize(struct recorder *recorder, struct error *error)
{
	CLEANUP(results_clear) struct results results = {};
	CLEANUP(close) int fd = -1;
	const int r = export(recorder, XTRACE_FORMAT_STATUS, &fd, error) ?:
			      results_load(&results, fd, error);
	uint64_t calls, called;

	if (r < 0)
		return r;
	calls = field_number(results.session, "calls");
	called = field_number(results.session, "called_functions");
	view_caveats(results.session);
	print_line(stderr, "xtracectl: saved %" PRIu64 " call%s of %" PRIu64 " function%s in %s%s",
		   calls, plural(calls), called, plural(called), recorder->arguments->output,
		   calls ? "" : "; no traced function was called");
	return 0;
}

static int deliver(struct recorder *recorder, struct error *error)
{
	const struct arguments *arguments = recorder->arguments;
	int r;

	/* A reader that has gone must not replace the command's status. */
	signal(SIGPIPE, SIG_IGN);
	if (!recorder->output)
		return show(recorder, error);
	r = save(recorder, error);
	if (r < 0)
		return r;
	if (arguments->json || arguments->histogram || arguments->tree || arguments->top_text ||
	    arguments->sort)
		return show(recorder, error);
	return summarize(recorder, error);
}

static int cannot_run(int code, const struct error *error)
{
	print_error(error);
	return code == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* A failure of ours shows in the exit status, unless the command has one of its own. */
static int finish(struct recorder *recorder, const char *name, int wait_status, struct error *error)
{
	const bool killed = WIFSIGNALED(wait_status);
	const int status =
		killed ? EXIT_SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
	int r = client_call_name(&recorder->client, "Disable", name, error);

	/* This is how the tracer ends a program that it cannot trace. */
	if (r < 0 && r != -ECONNRESET && killed && WTERMSIG(wait_status) == SIGKILL)
		return r;
	if (r >= 0)
		r = deliver(recorder, error);
	if (r >= 0)
		return status;
	print_error(error);
	return status ?: EXIT_FAILURE;
}

static int trace(struct recorder *recorder, const char *path, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	CLEANUP(child_free) struct child *child = NULL;
	const char *name;
	int r = client_open_private(&recorder->client, error);

	if (r >= 0)
		r = child_new(path, recorder->arguments->command, recorder->client.daemon, &child,
			      error);
	if (r >= 0)
		r = client_start(&recorder->client, recorder->arguments, child_pid(child), &reply,
				 error);
	if (r < 0)
		return r;
	if (sd_bus_message_read(reply, "s", &name) <= 0)
		return reply_unreadable(error);
	r = child_run(child);
	if (r < 0)
		return cannot_run(program_failure(path, r, error), error);
	return finish(recorder, name, r, error);
}

static int run(const struct arguments *arguments, struct error *error)
{
	struct recorder recorder = { .arguments = arguments };
	CLEANUP(output_free) struct output *output = NULL;
	CLEANUP(free) char *path = NULL;
	int r;

	if (!arguments->command)
		return error_set(error, -EINVAL,
				 "name it last: xtracectl record -- ./program argument",
				 "record needs a command to run");
	r = arguments->output ? output_new(arguments->output, &output, error) : 0;
	if (r < 0)
		return r;
	r = program_find(arguments->command[0], &path, error);
	if (r < 0)
		return cannot_run(r, error);
	recorder.output = output;
	r = trace(&recorder, path, error);
	client_close(&recorder.client);
	return r;
}

const struct verb verb_record = {
	.name = "record",
	.synopsis = "-- COMMAND...",
	.summary = "Run a command and trace it from its start",
	.examples = "  xtracectl record -f 'duk_*' -- ./duk script.js\n"
		    "  xtracectl record -o run.xtrace -- ./duk script.js\n",
	.groups = GROUP_TRACE | GROUP_VIEW | GROUP_JSON | GROUP_OUTPUT,
	.runs_command = true,
	.run = run,
};
