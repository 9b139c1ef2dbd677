// SPDX-License-Identifier: GPL-2.0
#include "session/spec.h"

#include <string.h>

#include "base/duration.h"
#include "session/budget/share.h"

bool is_session_name_character(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
	       c == '_' || c == '-' || c == '.' || c == '+';
}

static int check_name(const char *name, struct error *error)
{
	bool sound = !name || (name[0] && name[0] != '-' && strlen(name) <= SESSION_NAME_MAX);

	for (const char *c = name; sound && c && *c; c++)
		sound = is_session_name_character(*c);
	if (sound)
		return 0;
	return error_set(error, -EINVAL,
			 "use up to 64 letters, digits and the signs _ - . +, not starting with -",
			 "'%s' cannot name a tracing session", name);
}

static int parse_engine(const char *text, struct spec *spec, struct error *error)
{
	static const struct engine *const engines[] = { &engine_direct, &engine_kmod, &engine_bpf };

	if (!text || strcmp(text, "auto") == 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		if (strcmp(text, engines[i]->name) == 0) {
			spec->engine = engines[i];
			return 0;
		}
	}
	return error_set(error, -EINVAL, "use --engine=auto, direct, kmod or bpf",
			 "there is no engine '%s'", text);
}

static int parse_exits(const char *text, struct spec *spec, struct error *error)
{
	if (text && strcmp(text, "return") == 0)
		spec->exits = spec->count_only ? EXITS_SITE : EXITS_RETURN;
	else if (text && strcmp(text, "site") != 0)
		return error_set(error, -EINVAL, "use --exits=site or --exits=return",
				 "'%s' is no way to see exits", text);
	return 0;
}

static int parse_budget(const struct request *request, pid_t launched, struct spec *spec,
			struct error *error)
{
	if (request->budget)
		return budget_parse(request->budget, &spec->budget_ppm, error);
	if (!launched)
		spec->budget_ppm = request->is_rule ? BUDGET_RULE_PPM : BUDGET_ENABLE_PPM;
	return 0;
}

static int parse_duration(const char *text, struct spec *spec, struct error *error)
{
	return text ? duration_parse(text, &spec->duration_ns, error) : 0;
}

static int parse_targets(const struct request *request, pid_t launched, struct spec *spec,
			 struct error *error)
{
	const size_t count = launched ? 1 : request->targets.count;
	int r = 0;

	if (!count)
		return error_set(error, -EINVAL, "name one, such as 1234 or 1234/parse_*",
				 "there is no target");
	if (ARRAY_RESERVE(&spec->targets, count) < 0)
		return error_memory(error);
	for (size_t i = 0; r == 0 && i < count; i++) {
		struct target *target = &spec->targets.items[spec->targets.count++];

		r = launched ? target_for_launch(launched, &request->patterns, target, error) :
			       target_parse(request->targets.items[i], request, target, error);
		/* A process that both kinds reach would be counted twice. */
		if (r == 0 &&
		    (target->scope == &scope_file) != (spec->targets.items[0].scope == &scope_file))
			r = error_set(error, -EINVAL, "give them tracing sessions of their own",
				      "file: targets cannot be mixed with others");
	}
	return r;
}

const struct target *spec_kernel_target(const struct spec *spec)
{
	for (size_t i = 0; i < spec->targets.count; i++)
		if (spec->targets.items[i].scope->in_kernel)
			return &spec->targets.items[i];
	return NULL;
}

static int parse_filter(const struct request *request, struct spec *spec, struct error *error)
{
	CLEANUP(process_free) struct process *process = NULL;
	const pid_t pid = request->pid;

	if (!pid)
		return 0;
	if (!spec_kernel_target(spec))
		return error_set(
			error, -EINVAL,
			"add one, such as vfs_read; a process's own functions are PID[/GLOB]",
			"--pid limits kernel targets, and there is none");
	if (pid < 0)
		return error_set(error, -ESRCH, "find the pid with pgrep or ps",
				 "no process has pid %d", pid);
	spec->filter = pid;
	return request->is_rule ? 0 : process_open(pid, &process, error);
}

int spec_parse(const struct request *request, pid_t launched, struct spec *spec,
	       struct error *error)
{
	static const struct limits none;

	*spec = (struct spec){ .limits = &none,
			       .count_only = request->count_only,
			       .call_sites = request->call_sites };
	if (strings_add_all(&spec->excludes, &request->excludes) < 0 ||
	    strings_add_all(&spec->debug_dirs, &request->debug_dirs) < 0)
		return error_memory(error);
	for (size_t i = 0; i < spec->debug_dirs.count; i++)
		if (spec->debug_dirs.items[i][0] != '/')
			return error_set(error, -EINVAL, "give its full path",
					 "the debug directory '%s' is relative",
					 spec->debug_dirs.items[i]);
	return check_name(request->name, error)			      ?:
		       parse_engine(request->engine, spec, error)     ?:
		       parse_exits(request->exits, spec, error)	      ?:
		       parse_budget(request, launched, spec, error)   ?:
		       parse_duration(request->duration, spec, error) ?:
		       focuses_parse(request, &spec->focuses, error)  ?:
		       parse_targets(request, launched, spec, error)  ?:
		       parse_filter(request, spec, error);
}

void spec_clear(struct spec *spec)
{
	for (size_t i = 0; i < spec->targets.count; i++)
		target_clear(&spec->targets.items[i]);
	free(spec->targets.items);
	focuses_clear(&spec->focuses);
	strings_clear(&spec->excludes);
	strings_clear(&spec->debug_dirs);
}
