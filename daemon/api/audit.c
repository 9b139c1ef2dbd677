// SPDX-License-Identifier: GPL-2.0
#include "api/audit.h"

#include <string.h>
#include <xtrace/bus.h>

#include "api/call.h"
#include "base/log.h"

/* A request can hold megabytes. The line shows less of a value than its field does. */
#define FIELD_MAX 16384
#define SHOWN_MAX 300

struct entry {
	struct strings fields, shown;
};

/* In the line a value is quoted, so that it cannot pass for the next one. */
static void show(struct entry *entry, const char *label, const char *value)
{
	char quoted[2 * SHOWN_MAX + 1], *end = quoted;
	size_t i;

	for (i = 0; value[i] && i < SHOWN_MAX; i++) {
		if (value[i] == '"' || value[i] == '\\')
			*end++ = '\\';
		*end++ = value[i];
	}
	*end = '\0';
	strings_addf(&entry->shown, "%s=\"%s\"%s", label, quoted, value[i] ? "..." : "");
}

static void add(struct entry *entry, const char *field, const char *label, const char *value)
{
	if (!value || !*value)
		return;
	strings_addf(&entry->fields, "XTRACE_%s=%.*s%s", field, FIELD_MAX, value,
		     strlen(value) > FIELD_MAX ? "..." : "");
	show(entry, label, value);
}

static void add_number(struct entry *entry, const char *field, const char *label,
		       unsigned int value)
{
	strings_addf(&entry->fields, "XTRACE_%s=%u", field, value);
	strings_addf(&entry->shown, "%s=%u", label, value);
}

static void add_list(struct entry *entry, const char *field, const char *label,
		     const struct strings *list)
{
	CLEANUP(free) char *text = strings_join(list, " ");

	add(entry, field, label, text);
}

static void add_request(struct entry *entry, const struct call *call)
{
	CLEANUP(strings_clear) struct strings options = {};

	add(entry, "SESSION", "session", call->snapshot ? call->snapshot->name : call->name);
	add_list(entry, "TARGETS", "targets", &call->options.request.targets);
	options_describe(&call->options, &options);
	add_list(entry, "OPTIONS", "options", &options);
}

static void write_entry(const struct call *call, const char *result)
{
	const char *method = sd_bus_message_get_member(call->message);
	const struct caller *caller = &call->caller;
	CLEANUP(free) char *line = NULL;
	struct entry entry = {};

	strings_addf(&entry.fields, "MESSAGE_ID=%s",
		     call->refused ? XTRACE_MESSAGE_REFUSED : XTRACE_MESSAGE_AUDIT);
	strings_addf(&entry.fields, "XTRACE_METHOD=%s", method);
	strings_addf(&entry.fields, "XTRACE_RESULT=%s", result);
	add_number(&entry, "UID", "uid", caller->uid);
	if (caller->login_uid != NO_LOGIN)
		add_number(&entry, "LOGIN_UID", "login_uid", caller->login_uid);
	add_number(&entry, "PID", "pid", (unsigned int)caller->pid);
	add(&entry, "COMMAND", "command", caller->command);
	add_request(&entry, call);
	if (call->result < 0)
		add(&entry, "ERROR", "error", call->error.cause);
	line = strings_join(&entry.shown, " ");
	log_fields(call->refused ? LOG_WARNING : LOG_NOTICE, &entry.fields, "audit: %s %s: %s",
		   method, result, line ?: "");
	strings_clear(&entry.fields);
	strings_clear(&entry.shown);
}

void audit_call(const struct call *call)
{
	const struct method *method = call->method;
	const bool changes =
		method->action == ACTION_TRACE && !method->private_only && !method->is_trial;

	if (call->refused) {
		if (client_logs_refusal(call->client))
			write_entry(call, "refused");
	} else if (changes ||
		   (call->needed & ACTION_BIT(ACTION_CAPTURE) && !call->client->trusted)) {
		write_entry(call, call->result < 0 ? "failed" : "done");
	}
}
