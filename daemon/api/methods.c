// SPDX-License-Identifier: GPL-2.0
#include "api/methods.h"

#include <fcntl.h>
#include <string.h>
#include <xtrace/bus.h>

#include "api/message.h"
#include "api/ticker.h"
#include "base/log.h"
#include "export/callers.h"
#include "export/comparison.h"
#include "export/export.h"
#include "export/findings.h"
#include "session/inspect.h"
#include "store/recording.h"

/* A method call on its way to the control thread and back. Only the main thread uses the bus. */
struct call {
	struct job job;
	const struct method *method;
	sd_bus_message *message;
	struct ticker ticker;

	struct options options;
	char *name;
	pid_t pid;
	int active_only;
	int file; /* the client's: a recording, or an object to inspect */
	int compared[SIDES];
	char *paths[SIDES];
	const struct export_format *format;
	struct export_options export;

	int result;
	struct error error;
	struct snapshot *snapshot;
	struct strings lines;
	int fd;
};

/* The three steps of a method. Those on the main thread may be missing. */
struct method {
	int (*read)(struct call *call);
	int (*run)(struct call *call, struct tracer *tracer);
	int (*reply)(const struct call *call, sd_bus_message *reply);
	bool private_only;
};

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

static int read_basic(struct call *call, char type, void *value)
{
	const int r = sd_bus_message_read_basic(call->message, type, value);

	return r < 0 ? error_errno(&call->error, r, "cannot read the request") : 0;
}

static int read_name(struct call *call)
{
	return message_read_text(call->message, &call->name, &call->error);
}

static int read_enable(struct call *call)
{
	return message_read_texts(call->message, &call->options.request.targets, &call->error) ?:
		       message_read_options(call->message, OPTIONS_TRACE, &call->options,
					    &call->error);
}

static int read_process(struct call *call)
{
	const int r = read_basic(call, 'i', &call->pid);

	if (r < 0)
		return r;
	if (call->pid <= 0)
		return error_set(&call->error, -EINVAL, "give the pid of a process",
				 "%d is not a pid", call->pid);
	return message_read_options(call->message, OPTIONS_TRACE, &call->options, &call->error);
}

static int read_list(struct call *call)
{
	return read_basic(call, 'b', &call->active_only);
}

static int read_format(struct call *call)
{
	CLEANUP(free) char *format = NULL;
	int r = message_read_text(call->message, &format, &call->error);

	if (r >= 0)
		r = export_format_find(format, &call->format, &call->error);
	if (r >= 0)
		r = message_read_options(call->message, OPTIONS_EXPORT, &call->options,
					 &call->error);
	call->export.histogram = call->options.histogram;
	return r < 0 ? r : sort_key_parse(call->options.sort, &call->export.sort, &call->error);
}

static int read_export(struct call *call)
{
	return read_name(call) ?: read_format(call);
}

static int read_file(struct call *call)
{
	int fd;
	const int r = read_basic(call, 'h', &fd);

	if (r < 0)
		return r;
	call->file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return call->file < 0 ? error_errno(&call->error, -errno, "cannot take the file") : 0;
}

static int read_convert(struct call *call)
{
	return read_file(call) ?: read_format(call);
}

/* The name is that of the format. */
static int read_compare(struct call *call)
{
	int r = 0;

	for (enum side side = 0; r >= 0 && side < SIDES; side++) {
		r = read_file(call);
		call->compared[side] = TAKE_FD(call->file);
		if (r >= 0)
			r = message_read_text(call->message, &call->paths[side], &call->error);
	}
	if (r >= 0)
		r = read_name(call);
	if (r >= 0)
		r = message_read_options(call->message, OPTIONS_EXPORT, &call->options,
					 &call->error);
	if (r >= 0 && call->options.callers)
		return error_set(&call->error, -EINVAL, "leave it out",
				 "Compare has no option 'callers'");
	return r < 0 ? r : sort_key_parse(call->options.sort, &call->export.sort, &call->error);
}

static int read_inspect_file(struct call *call)
{
	return read_file(call)	       ?:
		       read_name(call) ?:
		       message_read_options(call->message, OPTIONS_TRACE, &call->options,
					    &call->error);
}

static int read_inspect_kernel(struct call *call)
{
	return read_name(call) ?:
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

static int run_enable(struct call *call, struct tracer *tracer)
{
	return tracer_enable(tracer, &call->options.request, &call->snapshot, &call->error);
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

static int write_snapshot(struct call *call, struct snapshot *snapshot)
{
	const char *callers = call->options.callers, *format = call->format->name;
	int r;

	if (callers && strcmp(format, XTRACE_FORMAT_TREE) != 0 &&
	    strcmp(format, XTRACE_FORMAT_TREE_ROWS) != 0)
		return error_set(&call->error, -EINVAL, "use the format tree or tree-rows",
				 "the format %s cannot show callers", format);
	r = callers ? callers_invert(snapshot, callers, &call->error) : 0;
	return r < 0 ? r : call->format->write(snapshot, &call->export, &call->fd, &call->error);
}

static int run_export(struct call *call, struct tracer *tracer)
{
	const enum snapshot_detail detail =
		call->format->needs_tree ? SNAPSHOT_TREE : SNAPSHOT_FLAT;
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	const int r = tracer_snapshot(tracer, call->name, detail, &snapshot, &call->error);

	return r < 0 ? r : write_snapshot(call, snapshot);
}

static int run_convert(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(snapshot_free) struct snapshot *snapshot = NULL;
	const int r = strcmp(call->format->name, XTRACE_FORMAT_STATUS) == 0 ?
			      recording_read_flat(call->file, &snapshot, &call->error) :
			      recording_read(call->file, &snapshot, &call->error);

	return r < 0 ? r : write_snapshot(call, snapshot);
}

static int load_side(struct call *call, enum side side, struct snapshot **snapshot)
{
	struct error error;
	const int r = recording_read(call->compared[side], snapshot, &error);

	if (r < 0)
		error_format(&call->error, error.remedy, "%s: %s", call->paths[side], error.cause);
	return r;
}

static int run_compare(struct call *call, UNUSED struct tracer *tracer)
{
	CLEANUP(snapshot_free) struct snapshot *before = NULL;
	CLEANUP(snapshot_free) struct snapshot *after = NULL;
	CLEANUP(comparison_clear) struct comparison comparison = {};
	const int r = load_side(call, SIDE_BEFORE, &before) ?: load_side(call, SIDE_AFTER, &after);

	if (r < 0)
		return r;
	if (comparison_build(&comparison, before, after) < 0)
		return error_memory(&call->error);
	return comparison_write(&comparison, call->name, &call->export, &call->fd, &call->error);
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

static int reply_lines(const struct call *call, sd_bus_message *reply)
{
	return message_append_texts(reply, &call->lines);
}

static int reply_fd(const struct call *call, sd_bus_message *reply)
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

static int dispatch(sd_bus_message *message, struct methods *methods, const struct method *method)
{
	struct call *call = malloc(sizeof(*call));
	int r;

	if (!call)
		return -ENOMEM;
	*call = (struct call){
		.job = { .run = call_run, .finish = call_finish },
		.method = method,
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

#define HANDLER(name, ...)                                                                \
	static int name(sd_bus_message *message, void *data, UNUSED sd_bus_error *unused) \
	{                                                                                 \
		static const struct method method = { __VA_ARGS__ };                      \
		return dispatch(message, data, &method);                                  \
	}

HANDLER(on_enable, .read = read_enable, .run = run_enable, .reply = reply_enable)
HANDLER(on_launch, .read = read_process, .run = run_launch, .reply = reply_name,
	.private_only = true)
HANDLER(on_disable, .read = read_name, .run = run_disable)
HANDLER(on_forget, .read = read_name, .run = run_forget)
HANDLER(on_list, .read = read_list, .run = run_list, .reply = reply_lines)
HANDLER(on_export, .read = read_export, .run = run_export, .reply = reply_fd)
HANDLER(on_convert, .read = read_convert, .run = run_convert, .reply = reply_fd,
	.private_only = true)
HANDLER(on_compare, .read = read_compare, .run = run_compare, .reply = reply_fd,
	.private_only = true)
HANDLER(on_rehearse, .read = read_enable, .run = run_rehearse, .reply = reply_fd)
HANDLER(on_inspect_file, .read = read_inspect_file, .run = run_inspect, .reply = reply_fd,
	.private_only = true)
HANDLER(on_inspect_process, .read = read_process, .run = run_inspect, .reply = reply_fd,
	.private_only = true)
HANDLER(on_inspect_kernel, .read = read_inspect_kernel, .run = run_inspect, .reply = reply_fd,
	.private_only = true)
HANDLER(on_doctor, .run = run_doctor, .reply = reply_fd, .private_only = true)
HANDLER(on_reset, .run = run_reset, .reply = reply_lines)

/* authorize() takes the place of sd-bus's own check. */
#define FLAGS SD_BUS_VTABLE_UNPRIVILEGED

static const sd_bus_vtable vtable[] = {
	SD_BUS_VTABLE_START(0),
	SD_BUS_METHOD_WITH_ARGS(
		"Enable", SD_BUS_ARGS("as", targets, "a{sv}", options),
		SD_BUS_RESULT("s", name, "s", engine, "t", functions, "t", skipped, "as", notes),
		on_enable, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Launch", SD_BUS_ARGS("i", pid, "a{sv}", options),
				SD_BUS_RESULT("s", name), on_launch, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Disable", SD_BUS_ARGS("s", name), SD_BUS_NO_RESULT, on_disable,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Forget", SD_BUS_ARGS("s", name), SD_BUS_NO_RESULT, on_forget,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("List", SD_BUS_ARGS("b", active_only), SD_BUS_RESULT("as", names),
				on_list, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Export", SD_BUS_ARGS("s", name, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_export, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Convert",
				SD_BUS_ARGS("h", recording, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_convert, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Compare",
				SD_BUS_ARGS("h", before, "s", before_path, "h", after, "s",
					    after_path, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_compare, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Reset", SD_BUS_NO_ARGS, SD_BUS_RESULT("as", lines), on_reset,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Rehearse", SD_BUS_ARGS("as", targets, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_rehearse, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectFile", SD_BUS_ARGS("h", file, "s", path, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_file, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectProcess", SD_BUS_ARGS("i", pid, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_process, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectKernel", SD_BUS_ARGS("s", target, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_kernel, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Doctor", SD_BUS_NO_ARGS, SD_BUS_RESULT("h", data), on_doctor,
				FLAGS),
	SD_BUS_SIGNAL_WITH_ARGS(XTRACE_SIGNAL_PROGRESS, SD_BUS_ARGS("s", step), 0),
	SD_BUS_VTABLE_END,
};

int methods_register(sd_bus *bus, struct methods *methods)
{
	return sd_bus_add_object_vtable(bus, NULL, XTRACE_BUS_PATH, XTRACE_BUS_INTERFACE, vtable,
					methods);
}
