// SPDX-License-Identifier: GPL-2.0
/* The methods that read history. */
#include <string.h>

#include "api/call.h"
#include "store/history.h"

static int read_range(struct call *call)
{
	int strict_end = false;
	const int r = call_read_name(call)					?:
			      call_read_basic(call, 't', &call->range.since_ns) ?:
			      call_read_basic(call, 't', &call->range.until_ns) ?:
			      call_read_basic(call, 'b', &strict_end);

	call->range.strict_end = strict_end;
	if (r == 0 && call->range.since_ns >= call->range.until_ns)
		return error_set(&call->error, -EINVAL, "give the earlier time first",
				 "the range does not end after its start");
	return r;
}

static void on_read(void *context, int result, int fd, const struct error *error)
{
	struct call *call = context;

	call->result = result;
	call->fd = fd;
	call->error = *error;
	control_hand_back(&call->job);
}

static int vet(void *context, const struct snapshot *sum, struct error *error)
{
	struct call *call = context;
	const int r = call_check_values(call, sum);

	if (r < 0)
		*error = call->error;
	return r;
}

static void start_read(struct job *job, struct tracer *tracer)
{
	struct call *call = CONTAINER_OF(job, struct call, job);
	const struct history_read read = { .name = call->name,
					   .range = call->range,
					   .live = TAKE_PTR(call->snapshot),
					   .vet = vet,
					   .done = on_read,
					   .context = call };

	history_read(tracer_history(tracer), &read);
}

static int run_history(struct call *call, struct tracer *tracer)
{
	int r;

	/* A call that has met captured values comes here twice. */
	call->job.hand_on = NULL;
	if (!tracer_history(tracer))
		return error_set(&call->error, -EOPNOTSUPP, "start it with --state-dir DIRECTORY",
				 "this xtraced keeps no history");
	r = tracer_snapshot(tracer, call->name, SNAPSHOT_TREE, &call->snapshot, &call->error);
	if (r < 0 && r != -ENOENT)
		return r;
	if (r == 0) {
		free(call->name);
		call->name = strdup(call->snapshot->name);
		if (!call->name)
			return error_memory(&call->error);
		if (!call->snapshot->active)
			snapshot_free(TAKE_PTR(call->snapshot));
	}
	call->job.hand_on = start_read;
	return 0;
}

/* The lines are the state and the problem. */
static int run_history_status(struct call *call, struct tracer *tracer)
{
	struct history *history = tracer_history(tracer);
	const struct history_status status =
		history ? history_status(history) : (struct history_status){};
	const char *state = *status.problem ? "stopped" : "on";

	call->history_bytes = status.bytes;
	if (strings_add(&call->lines, status.enabled ? state : "off") < 0 ||
	    strings_add(&call->lines, status.problem) < 0)
		return error_memory(&call->error);
	return 0;
}

static int reply_history_status(const struct call *call, sd_bus_message *reply)
{
	int r = message_append_text(reply, call->lines.items[0]);

	if (r >= 0)
		r = message_append_text(reply, call->lines.items[1]);
	return r < 0 ? r : sd_bus_message_append_basic(reply, 't', &call->history_bytes);
}

const struct method method_history = {
	.read = read_range, .run = run_history, .reply = call_reply_fd, .action = ACTION_READ
};
const struct method method_history_status = { .run = run_history_status,
					      .reply = reply_history_status,
					      .action = ACTION_READ };
