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

static void add_request(struct entry *entry, const char *session, const struct options *options)
{
	CLEANUP(strings_clear) struct strings words = {};

	add(entry, "SESSION", "session", session);
	add_list(entry, "TARGETS", "targets", &options->request.targets);
	options_describe(options, &words);
	add_list(entry, "OPTIONS", "options", &words);
}

static void add_caller(struct entry *entry, const struct caller *caller)
{
	add_number(entry, "UID", "uid", caller->uid);
	if (caller->login_uid != NO_LOGIN)
		add_number(entry, "LOGIN_UID", "login_uid", caller->login_uid);
	add_number(entry, "PID", "pid", (unsigned int)caller->pid);
	add(entry, "COMMAND", "command", caller->command);
}

/* Clears @entry. */
static void write_entry(struct entry *entry, const char *method, int result, bool refused)
{
	const char *outcome = result < 0 ? "failed" : "done";
	CLEANUP(free) char *line = strings_join(&entry->shown, " ");

	if (refused)
		outcome = "refused";
	strings_addf(&entry->fields, "MESSAGE_ID=%s",
		     refused ? XTRACE_MESSAGE_REFUSED : XTRACE_MESSAGE_AUDIT);
	strings_addf(&entry->fields, "XTRACE_METHOD=%s", method);
	strings_addf(&entry->fields, "XTRACE_RESULT=%s", outcome);
	log_fields(refused ? LOG_WARNING : LOG_NOTICE, &entry->fields, "audit: %s %s: %s", method,
		   outcome, line ?: "");
	strings_clear(&entry->fields);
	strings_clear(&entry->shown);
}

static bool is_audited(const struct call *call)
{
	const struct method *method = call->method;

	if (call->refused)
		return client_logs_refusal(call->client);
	if (method->action == ACTION_TRACE && !method->private_only && !method->is_trial)
		return true;
	return call->needed & ACTION_BIT(ACTION_CAPTURE) && !call->client->trusted;
}

void audit_call(const struct call *call)
{
	struct entry entry = {};

	if (!is_audited(call))
		return;
	add_caller(&entry, &call->caller);
	add_request(&entry, call->values_of ?: (call->snapshot ? call->snapshot->name : call->name),
		    &call->options);
	if (call->result < 0)
		add(&entry, "ERROR", "error", call->error.cause);
	write_entry(&entry, sd_bus_message_get_member(call->message), call->result, call->refused);
}

void audit_signal(const struct caller *sender, int result, const struct error *error)
{
	struct entry entry = {};

	add_caller(&entry, sender);
	if (result < 0)
		add(&entry, "ERROR", "error", error->cause);
	write_entry(&entry, "SIGHUP", result, false);
}

void audit_rule(const struct request *rule)
{
	struct entry entry = {};

	add_request(&entry, rule->name, &(const struct options){ .request = *rule });
	write_entry(&entry, "Rule", 0, false);
}
