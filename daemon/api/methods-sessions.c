// SPDX-License-Identifier: GPL-2.0
/* The methods that start, list and end sessions. */
#include <string.h>

#include "api/call.h"

static int read_list(struct call *call)
{
	return call_read_basic(call, 'b', &call->active_only);
}

/* Drops the claims on sessions that have ended. Returns how many @uid still has. */
static ssize_t count_claims(struct methods *methods, const struct tracer *tracer, uid_t uid)
{
	CLEANUP(strings_clear) struct strings active = {};
	ssize_t count = 0;

	if (methods->claims.count && tracer_list(tracer, true, &active) < 0)
		return -ENOMEM;
	for (size_t i = methods->claims.count; i-- > 0;) {
		const struct claim *claim = &methods->claims.items[i];

		if (strings_contain(&active, claim->session)) {
			count += claim->uid == uid;
		} else {
			free(claim->session);
			ARRAY_SWAP_REMOVE(&methods->claims, i);
		}
	}
	return count;
}

static int run_enable(struct call *call, struct tracer *tracer)
{
	struct methods *methods = call->methods;
	const uid_t uid = call->caller.uid;
	const ssize_t held = count_claims(methods, tracer, uid);
	char *session;
	int r;

	if (held < 0 || ARRAY_RESERVE(&methods->claims, methods->claims.count + 1) < 0)
		return error_memory(&call->error);
	call->refused = (size_t)held >= caps_of(uid)->sessions;
	if (call->refused)
		return error_set(&call->error, -ENOBUFS, "disable one, or run as root",
				 "user %u has %zd active sessions, which is the limit", uid, held);
	r = tracer_enable(tracer, &call->options.request, &call->snapshot, &call->error);
	session = r < 0 ? NULL : strdup(call->snapshot->name);
	if (session)
		methods->claims.items[methods->claims.count++] = (struct claim){ session, uid };
	return r;
}

static int run_launch(struct call *call, struct tracer *tracer)
{
	return tracer_launch(tracer, &call->options.request, call->pid, &call->name, &call->error);
}

static int run_disable(struct call *call, struct tracer *tracer)
{
	return tracer_disable(tracer, call->name, &call->error);
}

static int run_forget(struct call *call, struct tracer *tracer)
{
	return tracer_forget(tracer, call->name, &call->error);
}

static int run_list(struct call *call, struct tracer *tracer)
{
	const int r = tracer_list(tracer, call->active_only, &call->lines);

	return r < 0 ? error_errno(&call->error, r, "cannot list the sessions") : 0;
}

static int run_reset(struct call *call, struct tracer *tracer)
{
	return tracer_reset(tracer, &call->lines, &call->error);
}

static int begin_reload(struct call *call)
{
	return service_reload(call->methods->service, &call->error);
}

/* Jobs run in order, so the reply follows the change. */
static int await_reload(UNUSED struct call *call, UNUSED struct tracer *tracer)
{
	return 0;
}

static int reply_enable(const struct call *call, sd_bus_message *reply)
{
	const struct snapshot *snapshot = call->snapshot;
	int r = message_append_text(reply, snapshot->name);

	if (r >= 0)
		r = message_append_text(reply, snapshot->engine);
	if (r >= 0)
		r = sd_bus_message_append(reply, "tt", (uint64_t)snapshot->functions.count,
					  (uint64_t)snapshot->skipped.count);
	return r < 0 ? r : message_append_texts(reply, &snapshot->notes);
}

static int reply_name(const struct call *call, sd_bus_message *reply)
{
	return message_append_text(reply, call->name);
}

const struct method method_enable = {
	.read = call_read_targets,
	.run = run_enable,
	.reply = reply_enable,
};

const struct method method_launch = {
	.read = call_read_process,
	.run = run_launch,
	.reply = reply_name,
	.private_only = true,
};

const struct method method_disable = {
	.read = call_read_name,
	.run = run_disable,
};

const struct method method_forget = {
	.read = call_read_name,
	.run = run_forget,
};

const struct method method_list = {
	.read = read_list,
	.run = run_list,
	.reply = call_reply_lines,
	.action = ACTION_READ,
};

const struct method method_reload = {
	.begin = begin_reload,
	.run = await_reload,
};

const struct method method_reset = {
	.run = run_reset,
	.reply = call_reply_lines,
};
