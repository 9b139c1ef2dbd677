// SPDX-License-Identifier: GPL-2.0
#include "api/call.h"

#include <fcntl.h>

#include "base/log.h"

static void call_free(struct call *call)
{
	ticker_stop(&call->ticker);
	sd_bus_message_unref(call->message);
	options_clear(&call->options);
	free(call->name);
	closep(&call->file);
	for (enum side side = 0; side < SIDES; side++) {
		closep(&call->compared[side]);
		free(call->paths[side]);
	}
	snapshot_freep(&call->snapshot);
	strings_clear(&call->lines);
	closep(&call->fd);
	free(call);
}

int call_read_basic(struct call *call, char type, void *value)
{
	const int r = sd_bus_message_read_basic(call->message, type, value);

	return r < 0 ? error_errno(&call->error, r, "cannot read the request") : 0;
}

int call_read_name(struct call *call)
{
	return message_read_text(call->message, &call->name, &call->error);
}

int call_read_file(struct call *call)
{
	int fd;
	const int r = call_read_basic(call, 'h', &fd);

	if (r < 0)
		return r;
	call->file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return call->file < 0 ? error_errno(&call->error, -errno, "cannot take the file") : 0;
}

int call_read_targets(struct call *call)
{
	return message_read_texts(call->message, &call->options.request.targets, &call->error) ?:
		       message_read_options(call->message, OPTIONS_TRACE, &call->options,
					    &call->error);
}

int call_read_process(struct call *call)
{
	const int r = call_read_basic(call, 'i', &call->pid);

	if (r < 0)
		return r;
	if (call->pid <= 0)
		return error_set(&call->error, -EINVAL, "give the pid of a process",
				 "%d is not a pid", call->pid);
	return message_read_options(call->message, OPTIONS_TRACE, &call->options, &call->error);
}

int call_reply_lines(const struct call *call, sd_bus_message *reply)
{
	return message_append_texts(reply, &call->lines);
}

int call_reply_fd(const struct call *call, sd_bus_message *reply)
{
	return sd_bus_message_append_basic(reply, 'h', &call->fd);
}

static int send_reply(const struct call *call)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	int r = sd_bus_message_new_method_return(call->message, &reply);

	if (r >= 0 && call->method->reply)
		r = call->method->reply(call, reply);
	return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}

static void call_run(struct job *job, struct tracer *tracer)
{
	struct call *call = CONTAINER_OF(job, struct call, job);

	progress_clear();
	call->ticker.running = true;
	call->result = call->method->run(call, tracer);
}

static void call_finish(struct job *job)
{
	struct call *call = CONTAINER_OF(job, struct call, job);

	if (call->result >= 0) {
		call->result = send_reply(call);
		if (call->result < 0)
			error_format_errno(&call->error, call->result, "cannot send the reply");
	}
	if (call->result < 0 && message_reply_error(call->message, call->result, &call->error) < 0)
		log_debug("a client did not get this error: %s", call->error.cause);
	call_free(call);
}

static int caller_uid(sd_bus_message *message, uid_t *uid)
{
	CLEANUP(sd_bus_creds_unref) sd_bus_creds *creds = NULL;
	sd_bus *bus = sd_bus_message_get_bus(message);
	int r;

	/* A direct peer writes the sender field itself, so only its socket can vouch for it. */
	if (sd_bus_is_bus_client(bus) > 0)
		r = sd_bus_query_sender_creds(message, SD_BUS_CREDS_EUID, &creds);
	else
		r = sd_bus_get_owner_creds(bus, SD_BUS_CREDS_EUID, &creds);
	return r < 0 ? r : sd_bus_creds_get_euid(creds, uid);
}

/* Every call passes here before its arguments are read. */
static int authorize(struct call *call, const struct methods *methods)
{
	const char *member = sd_bus_message_get_member(call->message);
	uid_t uid;
	const int r = caller_uid(call->message, &uid);

	if (r < 0)
		return error_errno(&call->error, r, "cannot tell who calls %s", member);
	if (uid != 0 && uid != geteuid())
		return error_set(&call->error, -EACCES,
				 "run as root; 'xtracectl record' needs no privilege",
				 "user %u has no permission to use this xtraced", uid);
	if (call->method->private_only && !methods->is_private)
		return error_set(&call->error, -EOPNOTSUPP,
				 "start 'xtraced --private', as xtracectl does",
				 "only a private daemon serves %s", member);
	return 0;
}

int call_dispatch(sd_bus_message *message, struct methods *methods, const struct method *method)
{
	struct call *call = malloc(sizeof(*call));
	int r;

	if (!call)
		return -ENOMEM;
	*call = (struct call){
		.job = { .run = call_run, .finish = call_finish },
		.method = method,
		.service = methods->service,
		.message = sd_bus_message_ref(message),
		.file = -1,
		.compared = { -1, -1 },
		.fd = -1,
	};
	/* This stands if the job never runs. */
	call->result = error_set(&call->error, -ECANCELED, "start it again", "xtraced is stopping");
	r = authorize(call, methods);
	if (r >= 0 && method->read)
		r = method->read(call);
	if (r >= 0)
		r = control_submit(methods->control, &call->job, &call->error);
	if (r < 0) {
		call->result = r;
		call_finish(&call->job);
	} else {
		ticker_start(&call->ticker, message);
	}
	return 1;
}
