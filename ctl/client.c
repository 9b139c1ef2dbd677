// SPDX-License-Identifier: GPL-2.0
#include "client.h"

#include <fcntl.h>
#include <string.h>
#include <xtrace/bus.h>

#include "base/text.h"
#include "progress.h"
#include "terminal.h"

static int take_error(const struct client *client, const sd_bus_error *failure, int code,
		      struct error *error)
{
	const char *text = failure->message ?: strerror(-code);
	const char *end = strchrnul(text, '\n');

	if (failure->name &&
	    strncmp(failure->name, XTRACE_ERROR_PREFIX, strlen(XTRACE_ERROR_PREFIX)) == 0) {
		error_format(error, *end ? end + 1 : "", "%.*s", (int)(end - text), text);
		return sd_bus_error_has_name(failure, XTRACE_ERROR_NOT_FOUND) ? -ENOENT :
										-EREMOTEIO;
	}
	if (sd_bus_error_has_name(failure, SD_BUS_ERROR_ACCESS_DENIED))
		return error_set(error, -EACCES, "run as root", "no permission to use xtraced: %s",
				 text);
	if (sd_bus_is_open(client->bus) <= 0 || code == -ECONNRESET || code == -EPIPE ||
	    sd_bus_error_has_names(failure, SD_BUS_ERROR_NO_REPLY, SD_BUS_ERROR_NAME_HAS_NO_OWNER,
				   SD_BUS_ERROR_SERVICE_UNKNOWN))
		return error_set(error, -ECONNRESET,
				 "see its messages for why, run 'xtracectl reset' and try again",
				 "xtraced ended or hung up before it answered");
	if (code == -ENOMEM)
		return error_errno(error, code, "the call to xtraced failed");
	return error_set(error, -EPROTO, "check that xtraced and xtracectl are of one version",
			 "the call to xtraced failed: %s", text);
}

static int client_send(struct client *client, sd_bus_message *call, sd_bus_message **reply,
		       struct error *error)
{
	__attribute__((cleanup(sd_bus_error_free))) sd_bus_error failure = SD_BUS_ERROR_NULL;
	const int r =
		progress_call(client->bus, client->owner, call, &client->waiter, &failure, reply);

	if (r == -ECANCELED && !failure.name)
		return error_set(error, r,
				 "see whether it is stopped or busy, then run 'xtracectl status'",
				 "gave up waiting for xtraced");
	return r < 0 ? take_error(client, &failure, r, error) : 0;
}

/* A client that outlives the service must not undo "systemctl stop". */
static int client_new_call(struct client *client, const char *method, sd_bus_message **call)
{
	const int r = sd_bus_message_new_method_call(client->bus, call, XTRACE_BUS_NAME,
						     XTRACE_BUS_PATH, XTRACE_BUS_INTERFACE, method);

	return r < 0 ? r : sd_bus_message_set_auto_start(*call, false);
}

/* @built is the result of building @call. */
static int send_built(struct client *client, int built, sd_bus_message *call,
		      sd_bus_message **reply, struct error *error)
{
	if (built == -EINVAL)
		return error_set(error, built, "write ? or * for such bytes in a pattern",
				 "an argument is not valid UTF-8");
	if (built < 0)
		return take_error(client, &SD_BUS_ERROR_NULL, built, error);
	return client_send(client, call, reply, error);
}

int client_call_name(struct client *client, const char *method, const char *name,
		     struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	int r = client_new_call(client, method, &call);

	if (r >= 0)
		r = sd_bus_message_append(call, "s", name);
	return send_built(client, r, call, NULL, error);
}

int client_call_each(struct client *client, const char *method, const struct strings *names)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < names->count; i++) {
		struct error error;

		if (client_call_name(client, method, names->items[i], &error) < 0) {
			print_error(&error);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

int client_list(struct client *client, bool active_only, struct strings *names, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	int r = client_new_call(client, "List", &call);

	if (r >= 0)
		r = sd_bus_message_append(call, "b", active_only);
	r = send_built(client, r, call, &reply, error);
	return r < 0 ? r : reply_read_texts(reply, names, error);
}

int client_reload(struct client *client, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	const int r = client_new_call(client, "Reload", &call);

	return send_built(client, r, call, &reply, error);
}

int client_reset(struct client *client, struct strings *lines, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	int r = client_new_call(client, "Reset", &call);

	r = send_built(client, r, call, &reply, error);
	return r < 0 ? r : reply_read_texts(reply, lines, error);
}

static int append_texts(sd_bus_message *call, const struct strings *texts)
{
	int r = sd_bus_message_open_container(call, 'a', "s");

	for (size_t i = 0; r >= 0 && i < texts->count; i++)
		r = sd_bus_message_append(call, "s", texts->items[i]);
	return r < 0 ? r : sd_bus_message_close_container(call);
}

static int append_list_option(sd_bus_message *call, const char *key, const struct strings *texts)
{
	int r = sd_bus_message_open_container(call, 'e', "sv");

	if (r >= 0)
		r = sd_bus_message_append(call, "s", key);
	if (r >= 0)
		r = sd_bus_message_open_container(call, 'v', "as");
	if (r >= 0)
		r = append_texts(call, texts);
	if (r >= 0)
		r = sd_bus_message_close_container(call);
	return r < 0 ? r : sd_bus_message_close_container(call);
}

static int append_trace_options(sd_bus_message *call, const struct arguments *arguments)
{
	const struct {
		const char *key, *value;
	} texts[] = {
		{ "name", arguments->name },	{ "engine", arguments->engine },
		{ "exits", arguments->exits },	{ "budget", arguments->budget },
		{ "for", arguments->duration },
	};
	int r = sd_bus_message_open_container(call, 'a', "{sv}");

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(texts); i++)
		if (texts[i].value)
			r = sd_bus_message_append(call, "{sv}", texts[i].key, "s", texts[i].value);
	if (r >= 0)
		r = sd_bus_message_append(call, "{sv}", "count", "b", arguments->count);
	if (r >= 0)
		r = sd_bus_message_append(call, "{sv}", "children", "b", arguments->children);
	if (r >= 0 && arguments->pid)
		r = sd_bus_message_append(call, "{sv}", "pid", "i", arguments->pid);
	if (r >= 0)
		r = append_list_option(call, "patterns", &arguments->patterns);
	if (r >= 0)
		r = append_list_option(call, "excludes", &arguments->excludes);
	if (r >= 0)
		r = append_list_option(call, "debug", &arguments->debug_dirs);
	if (r >= 0)
		r = append_list_option(call, "roots", &arguments->roots);
	if (r >= 0)
		r = append_list_option(call, "slow", &arguments->slows);
	if (r >= 0)
		r = append_list_option(call, "arguments", &arguments->captured_arguments);
	if (r >= 0)
		r = append_list_option(call, "results", &arguments->captured_results);
	if (r >= 0 && arguments->call_sites)
		r = sd_bus_message_append(call, "{sv}", "call_sites", "b", true);
	return r < 0 ? r : sd_bus_message_close_container(call);
}

int client_start(struct client *client, const struct arguments *arguments, pid_t pid,
		 sd_bus_message **reply, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	int r = client_new_call(client, pid ? "Launch" : "Enable", &call);

	if (r >= 0)
		r = pid ? sd_bus_message_append(call, "i", pid) :
			  append_texts(call, &arguments->words);
	if (r >= 0)
		r = append_trace_options(call, arguments);
	return send_built(client, r, call, reply, error);
}

/* As send_built(), for a method that answers with a descriptor. */
static int fetch_built(struct client *client, int built, sd_bus_message *call, int *fd,
		       struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	const int r = send_built(client, built, call, &reply, error);
	int data;

	if (r < 0)
		return r;
	if (sd_bus_message_read(reply, "h", &data) <= 0)
		return reply_unreadable(error);
	*fd = fcntl(data, F_DUPFD_CLOEXEC, 0);
	return *fd < 0 ? error_errno(error, -errno, "cannot take the results") : 0;
}

int client_inspect(struct client *client, const struct arguments *arguments, pid_t pid, int file,
		   int *fd, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(free) char *path = text_escape(arguments->words.items[0]);
	const char *method = file >= 0 ? "InspectFile" : "InspectKernel";
	int r = client_new_call(client, pid ? "InspectProcess" : method, &call);

	if (!path)
		return error_memory(error);
	if (r >= 0 && file >= 0)
		r = sd_bus_message_append(call, "h", file);
	if (r >= 0)
		r = pid ? sd_bus_message_append(call, "i", pid) :
			  sd_bus_message_append(call, "s", path);
	if (r >= 0)
		r = append_trace_options(call, arguments);
	return fetch_built(client, r, call, fd, error);
}

int client_rehearse(struct client *client, const struct arguments *arguments, int *fd,
		    struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	int r = client_new_call(client, "Rehearse", &call);

	if (r >= 0)
		r = append_texts(call, &arguments->words);
	if (r >= 0)
		r = append_trace_options(call, arguments);
	return fetch_built(client, r, call, fd, error);
}

int client_doctor(struct client *client, int *fd, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	const int r = client_new_call(client, "Doctor", &call);

	return fetch_built(client, r, call, fd, error);
}

static int append_export_options(sd_bus_message *call, const struct export_request *request)
{
	const char *const texts[][2] = {
		{ "sort", request->sort },
		{ "histogram", request->histogram },
		{ "callers", request->callers },
	};
	int r = sd_bus_message_open_container(call, 'a', "{sv}");

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(texts); i++)
		if (texts[i][1])
			r = sd_bus_message_append(call, "{sv}", texts[i][0], "s", texts[i][1]);
	return r < 0 ? r : sd_bus_message_close_container(call);
}

int client_export(struct client *client, const struct export_request *request, int *fd,
		  struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	const bool convert = request->recording >= 0;
	int r = client_new_call(client, convert ? "Convert" : "Export", &call);

	if (r >= 0)
		r = convert ? sd_bus_message_append(call, "h", request->recording) :
			      sd_bus_message_append(call, "s", request->name);
	if (r >= 0)
		r = sd_bus_message_append(call, "s", request->format);
	if (r >= 0)
		r = append_export_options(call, request);
	return fetch_built(client, r, call, fd, error);
}

int client_history(struct client *client, const char *name, const struct time_range *range, int *fd,
		   struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	int r = client_new_call(client, "History", &call);

	if (r >= 0)
		r = sd_bus_message_append(call, "sttb", name, range->since_ns, range->until_ns,
					  range->strict_end);
	return fetch_built(client, r, call, fd, error);
}

int client_history_status(struct client *client, sd_bus_message **reply, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	const int r = client_new_call(client, "HistoryStatus", &call);

	return send_built(client, r, call, reply, error);
}

int client_compare(struct client *client, const struct arguments *arguments, int before, int after,
		   int *fd, struct error *error)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(free) char *first = text_escape(arguments->words.items[0]);
	CLEANUP(free) char *second = text_escape(arguments->words.items[1]);
	int r = first && second ? client_new_call(client, "Compare", &call) : -ENOMEM;

	if (r >= 0)
		r = sd_bus_message_append(call, "hshssa{sv}", before, first, after, second,
					  arguments->format ?: XTRACE_FORMAT_REPORT,
					  arguments->sort ? 1 : 0, "sort", "s", arguments->sort);
	return fetch_built(client, r, call, fd, error);
}

int reply_read_texts(sd_bus_message *reply, struct strings *texts, struct error *error)
{
	const char *text;
	int r = sd_bus_message_enter_container(reply, 'a', "s");

	while (r > 0 && (r = sd_bus_message_read(reply, "s", &text)) > 0)
		if (strings_add(texts, text) < 0)
			return error_memory(error);
	return r < 0 || sd_bus_message_exit_container(reply) < 0 ? reply_unreadable(error) : 0;
}

int reply_unreadable(struct error *error)
{
	return error_set(error, -EBADMSG, "check that xtraced and xtracectl are of one version",
			 "cannot understand the answer of xtraced");
}
