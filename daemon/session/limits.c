// SPDX-License-Identifier: GPL-2.0
#include "session/limits.h"

#include <fnmatch.h>
#include <string.h>

#include "process/census.h"
#include "process/cgroup.h"
#include "process/unit.h"
#include "session/spec.h"
#include "session/tracee.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

static const char *skip(const char *text, const char *prefix)
{
	const size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 && strchr("/", text[length]) ? text + length :
										 text;
}

static int parse_path(struct denial *denial, const char *path, struct error *error)
{
	size_t length;

	if (denial->scope == &scope_cgroup)
		path = skip(skip(path, CGROUP_MOUNT), "/unified");
	else
		denial->real_name = realpath(path, NULL);
	length = strlen(path);
	while (length && path[length - 1] == '/')
		length--;
	denial->name = strndup(path, length);
	return denial->name ? 0 : error_memory(error);
}

static int parse_denial(const char *text, struct denial *denial, struct error *error)
{
	const struct scope *scope = target_find_scope(text, false);
	const bool bare = !scope && !strpbrk(text, "/:");
	const char *rest = text + (scope ? strlen(scope->prefix) : 0);
	const size_t length = bare ? 0 : strcspn(rest, "/");
	const char *glob = bare ? text : rest[length] ? rest + length + 1 : NULL;

	*denial = (struct denial){ .text = strdup(text), .scope = bare ? &scope_kernel : scope };
	if (!denial->text)
		return error_memory(error);
	if (!denial->scope)
		return target_explain_no_scope(text, error);
	if (rest[0] == '/' &&
	    (scope == &scope_exe || scope == &scope_file || scope == &scope_cgroup))
		return parse_path(denial, rest, error);
	if (scope == &scope_file || scope == &scope_cgroup || (glob && !*glob) ||
	    (!length && denial->scope != &scope_kernel) || (scope == &scope_exe && *rest == '.'))
		return error_set(
			error, -EINVAL,
			"write it as a target, such as exe:sshd or file:/usr/lib/*/libpam.so*",
			"'%s' denies nothing", text);
	if (glob && strings_add(&denial->functions, glob) < 0)
		return error_memory(error);
	if (scope == &scope_unit)
		return unit_pattern(rest, length, &denial->name, error);
	denial->name = strndup(rest, length);
	if (denial->name && scope == &scope_module)
		module_name_normalize(denial->name);
	return denial->name ? 0 : error_memory(error);
}

int limits_parse(const struct policy *policy, struct limits *limits, struct error *error)
{
	int r = 0;

	*limits = (struct limits){};
	if (strings_add_all(&limits->engines, &policy->engines) < 0 ||
	    ARRAY_RESERVE(&limits->denials, policy->denied.count) < 0)
		return error_memory(error);
	for (size_t i = 0; r == 0 && i < policy->denied.count; i++)
		r = parse_denial(policy->denied.items[i],
				 &limits->denials.items[limits->denials.count++], error);
	return r;
}

void limits_clear(struct limits *limits)
{
	for (size_t i = 0; i < limits->denials.count; i++) {
		struct denial *denial = &limits->denials.items[i];

		free(denial->text);
		free(denial->name);
		free(denial->real_name);
		strings_clear(&denial->functions);
	}
	free(limits->denials.items);
	strings_clear(&limits->engines);
	*limits = (struct limits){};
}

bool limits_equal(const struct limits *a, const struct limits *b)
{
	bool same = strings_equal(&a->engines, &b->engines) && a->denials.count == b->denials.count;

	for (size_t i = 0; same && i < a->denials.count; i++)
		same = strcmp(a->denials.items[i].text, b->denials.items[i].text) == 0;
	return same;
}

bool limits_allow_engine(const struct limits *limits, const struct engine *engine)
{
	return !limits->engines.count || strings_contain(&limits->engines, engine->name);
}

int limits_refuse_engine(const struct limits *limits, const char *engine, struct error *error)
{
	CLEANUP(free) char *allowed = strings_join(&limits->engines, " ");

	return error_set(
		error, -EPERM,
		"use an engine that is allowed, or change 'engines' under [host] in xtraced.conf",
		"this needs the %s engine, and the host has 'engines = %s'", engine, allowed ?: "");
}

/* A path also stands for all that is below it. */
static bool names(const struct denial *denial, const char *name)
{
	if (denial->scope == &scope_exe && denial->name[0] != '/')
		name = basename(name);
	return fnmatch(denial->name, name, FNM_NOESCAPE | FNM_LEADING_DIR) == 0 ||
	       (denial->real_name &&
		fnmatch(denial->real_name, name, FNM_NOESCAPE | FNM_LEADING_DIR) == 0);
}

static bool is_of_processes(const struct denial *denial)
{
	return !denial->scope->everywhere;
}

static bool has_process(const struct denial *denial, const struct process *process)
{
	CLEANUP(free) char *path = NULL;

	if (denial->scope == &scope_pid)
		return strtol(denial->name, NULL, 10) == process->pid;
	path = denial->scope == &scope_exe ? process_program(process->pid) : cgroup_of(process);
	if (path && denial->scope == &scope_unit)
		return unit_place(denial->name, path) == UNIT_WITHIN;
	return path && names(denial, path);
}

/* Any process may load a library, and any unit may run a program. */
static bool may_map(const struct denial *denial, const char *path)
{
	return denial->scope != &scope_exe || strstr(basename(path), ".so") || names(denial, path);
}

static bool has_file(const struct denial *denial, const char *path)
{
	CLEANUP(free) char *plain = strndup(path, path_length_undeleted(path));

	return !plain || names(denial, plain);
}

bool denial_covers(const struct denial *denial, const struct process *process,
		   const struct loaded *file)
{
	if (file->module || file->image->in_kernel)
		return denial->scope == &scope_kernel ||
		       (denial->scope == &scope_module && file->module &&
			names(denial, file->module));
	if (denial->scope == &scope_file)
		return has_file(denial, file->image->path);
	if (!is_of_processes(denial))
		return false;
	return process ? has_process(denial, process) : may_map(denial, file->image->path);
}

const struct denial *limits_find_process(const struct limits *limits, const struct process *process)
{
	for (size_t i = 0; i < limits->denials.count; i++) {
		const struct denial *denial = &limits->denials.items[i];

		if (is_of_processes(denial) && !denial->functions.count &&
		    has_process(denial, process))
			return denial;
	}
	return NULL;
}

int limits_check_pid(const struct limits *limits, pid_t pid, struct error *error)
{
	CLEANUP(process_free) struct process *process = NULL;
	const struct denial *denial;

	if (!limits->denials.count || process_open(pid, &process, error) < 0)
		return 0;
	denial = limits_find_process(limits, process);
	return denial ? error_set(error, -EPERM, DENIED_REMEDY,
				  "the host denies process %d, with 'deny = %s'", pid,
				  denial->text) :
			0;
}

static bool has_scope(const struct denial *denial, const struct target *target)
{
	if (denial->scope == &scope_kernel)
		return target->scope->in_kernel;
	if (denial->scope == &scope_file && target->scope == &scope_exe)
		return !target->patterns.count && names(denial, target->path);
	if (target->cgroup && denial->scope == &scope_unit)
		return target->scope == &scope_unit ?
			       names(denial, target->path) :
			       unit_place(denial->name, cgroup_path(target->cgroup)) == UNIT_WITHIN;
	if (denial->scope != target->scope || denial->scope == &scope_pid)
		return false;
	return names(denial, target->cgroup ? cgroup_path(target->cgroup) : target->path);
}

static bool has_functions(const struct denial *denial, const struct target *target)
{
	if (!denial->functions.count)
		return true;
	for (size_t i = 0; i < target->patterns.count; i++)
		if (strpbrk(target->patterns.items[i], "*?[") ?
			    !strings_contain(&denial->functions, target->patterns.items[i]) :
			    fnmatch(denial->functions.items[0], target->patterns.items[i], 0) != 0)
			return false;
	return target->patterns.count;
}

int limits_check_target(const struct limits *limits, const struct target *target,
			struct error *error)
{
	for (size_t i = 0; i < limits->denials.count; i++) {
		const struct denial *denial = &limits->denials.items[i];

		if (has_scope(denial, target) && has_functions(denial, target))
			return error_set(error, -EPERM, DENIED_REMEDY,
					 "the host denies '%s', with 'deny = %s'", target->text,
					 denial->text);
		if (target->scope == &scope_file && is_of_processes(denial) &&
		    !denial->functions.count && may_map(denial, target->path))
			return error_set(
				error, -EPERM,
				"name the processes with exe:, unit: or a pid; or change 'deny' under [host] in xtraced.conf",
				"'%s' reaches every process that maps it, and the host denies some, with 'deny = %s'",
				target->text, denial->text);
	}
	return target->process ? limits_check_pid(limits, target->pid, error) : 0;
}

int limits_check_spec(const struct limits *limits, const struct spec *spec, struct error *error)
{
	int r = spec->filter ? limits_check_pid(limits, spec->filter, error) : 0;

	if (r == 0 && spec->engine && !limits_allow_engine(limits, spec->engine))
		return limits_refuse_engine(limits, spec->engine->name, error);
	if (r == 0 && spec_kernel_target(spec) && !limits_allow_engine(limits, &engine_kmod))
		return limits_refuse_engine(limits, engine_kmod.name, error);
	for (size_t i = 0; r == 0 && i < spec->targets.count; i++)
		r = limits_check_target(limits, &spec->targets.items[i], error);
	return r;
}
