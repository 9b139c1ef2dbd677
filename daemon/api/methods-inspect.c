// SPDX-License-Identifier: GPL-2.0
/* The methods that tell what could be traced, and change nothing. */
#include "api/call.h"
#include "export/findings.h"
#include "session/inspect.h"

static int read_inspect_file(struct call *call)
{
	return call_read_file(call)	    ?:
		       call_read_name(call) ?:
		       message_read_options(call->message, OPTIONS_TRACE, &call->options,
					    &call->error);
}

static int read_inspect_kernel(struct call *call)
{
	return call_read_name(call) ?:
		       message_read_options(call->message, OPTIONS_TRACE, &call->options,
					    &call->error);
}

static int inspect(struct call *call, struct inspection *inspection)
{
	const struct request *request = &call->options.request;

	if (call->pid)
		return inspect_process(call->pid, request, inspection, &call->error);
	if (call->file >= 0)
		return inspect_file(call->file, call->name, request, inspection, &call->error);
	return inspect_kernel(call->name, request, inspection, &call->error);
}

static int run_inspect(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(inspection_clear) struct inspection inspection = {};
	const int r = inspect(call, &inspection);

	progress_step("listing the functions");
	return r < 0 ? r : inspection_write(&inspection, &call->fd, &call->error);
}

static int run_doctor(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(array_free) struct findings findings = {};

	progress_step("trying each engine");
	return checkup_run(&findings) < 0 ? error_memory(&call->error) :
					    findings_write(&findings, &call->fd, &call->error);
}

static int run_rehearse(struct call *call, struct tracer *tracer)
{
	CLEANUP(array_free) struct tids pids = {};
	const int r = tracer_rehearse(tracer, &call->options.request, &call->snapshot, &pids,
				      &call->error);

	return r < 0 ? r : rehearsal_write(call->snapshot, &pids, &call->fd, &call->error);
}

const struct method method_rehearse = {
	.read = call_read_targets,
	.run = run_rehearse,
	.reply = call_reply_fd,
	.is_trial = true,
};

const struct method method_inspect_file = {
	.read = read_inspect_file,
	.run = run_inspect,
	.reply = call_reply_fd,
	.private_only = true,
};

const struct method method_inspect_process = {
	.read = call_read_process,
	.run = run_inspect,
	.reply = call_reply_fd,
	.private_only = true,
};

const struct method method_inspect_kernel = {
	.read = read_inspect_kernel,
	.run = run_inspect,
	.reply = call_reply_fd,
	.private_only = true,
};

const struct method method_doctor = {
	.run = run_doctor,
	.reply = call_reply_fd,
	.private_only = true,
};
