// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "base/text.h"
#include "client.h"
#include "results.h"
#include "verbs.h"

static int add_field(json_object *object, const char *key, json_object *value)
{
	if (value && json_object_object_add(object, key, value) == 0)
		return 0;
	json_object_put(value);
	return -ENOMEM;
}

static int add_text(json_object *object, const char *key, const char *text)
{
	CLEANUP(free) char *escaped = text_escape(text);

	return add_field(object, key, escaped ? json_object_new_string(escaped) : NULL);
}

static int check_service(const struct arguments *arguments, json_object *findings)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(strings_clear) struct strings names = {};
	json_object *service = json_object_new_object();
	struct error text;
	const bool ok = client_open_running(&client, arguments, &text) == 0 &&
			client_list(&client, true, &names, &text) == 0;

	if (ok)
		error_format(&text, "", "xtraced is running, with %zu active session%s",
			     names.count, plural(names.count));
	if (add_field(findings, "service", service) < 0 ||
	    add_field(service, "ok", json_object_new_boolean(ok)) < 0 ||
	    add_text(service, "detail", text.cause) < 0)
		return -ENOMEM;
	return ok ? 0 : add_text(service, "remedy", text.remedy);
}

static void print_check(const char *subject, const json_object *check)
{
	const bool ok = field_flag(check, "ok");

	print_line(stdout, "  %-4s %-19s %s", ok ? "ok" : "no", subject,
		   field_text(check, "detail"));
	if (!ok)
		print_line(stdout, "%27sremedy: %s", "", field_text(check, "remedy"));
}

static void print_engine(const json_object *findings, const json_object *engine)
{
	const char *name = field_text(engine, "engine");

	if (field_flag(engine, "ok"))
		print_line(stdout, "%s: %s", name, field_text(engine, "detail"));
	else
		print_line(stdout, "%s: does not work: %s", name, field_text(engine, "detail"));
	for (size_t i = 0; i < field_count(findings, "checks"); i++) {
		const json_object *check = field_item(findings, "checks", i);

		if (strcmp(field_text(check, "engine"), name) == 0)
			print_check(field_text(check, "check"), check);
	}
	putchar('\n');
}

static int run(const struct arguments *arguments, struct error *error)
{
	CLEANUP(client_close) struct client client = {};
	CLEANUP(results_clear) struct results results = {};
	CLEANUP(close) int fd = -1;
	const int r = client_open_private(&client, error)	 ?:
			      client_doctor(&client, &fd, error) ?:
								   results_load(&results, fd, error);
	bool works = false;

	if (r)
		return r;
	if (check_service(arguments, results.session) < 0)
		return error_memory(error);
	for (size_t i = 0; i < field_count(results.session, "engines"); i++) {
		const json_object *engine = field_item(results.session, "engines", i);

		works |= field_flag(engine, "ok");
		if (!arguments->json)
			print_engine(results.session, engine);
	}
	if (arguments->json) {
		if (print_json_value(results.session) < 0)
			return error_memory(error);
	} else {
		print_engine(results.session, json_object_object_get(results.session, "kernel"));
		puts("for 'enable':");
		print_check("service", json_object_object_get(results.session, "service"));
	}
	return works ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb verb_doctor = {
	.name = "doctor",
	.synopsis = "",
	.summary = "Check what this host offers each engine, and kernel targets",
	.examples = "  xtracectl doctor\n"
		    "  sudo xtracectl doctor --json\n",
	.groups = GROUP_JSON,
	.run = run,
};
