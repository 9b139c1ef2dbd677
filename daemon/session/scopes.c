// SPDX-License-Identifier: GPL-2.0
/* The kinds of scope. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/array.h"
#include "engine/kmod/link.h"
#include "process/census.h"
#include "process/cgroup.h"
#include "process/unit.h"
#include "session/target.h"

/* Parents are read one by one, so a reused pid could close a circle. */
#define GENERATIONS_MAX 1024

static const char *after_slash(const char *text)
{
	const char *slash = strchr(text, '/');

	return slash ? slash + 1 : NULL;
}

static int pid_parse(struct target *target, const char *text, const char **glob,
		     struct error *error)
{
	const long pid = strtol(text, NULL, 10);
	int r;

	if (pid <= 0 || pid > INT_MAX)
		return error_set(error, -ESRCH, "find the pid with pgrep or ps",
				 "no process has pid %.*s", (int)strcspn(text, "/"), text);
	target->pid = (pid_t)pid;
	*glob = after_slash(text);
	r = process_open(target->pid, &target->process, error);
	return target->patient ? 0 : r;
}

static bool pid_has_ended(const struct target *target)
{
	return !target->process || !process_is_alive(target->process);
}

static int pid_list(struct target *target, struct tids *pids)
{
	return ARRAY_PUSH(pids, target->pid);
}

static bool pid_contains(struct target *target, const struct process *process)
{
	return process->pid == target->pid && !pid_has_ended(target);
}

const struct scope scope_pid = {
	.prefix = "",
	.outlasts_exec = true,
	.parse = pid_parse,
	.list = pid_list,
	.contains = pid_contains,
	.has_ended = pid_has_ended,
};

/* Members count as well as the first process, since an orphan's parent says nothing. */
static bool is_descendant(const struct target *target, pid_t pid)
{
	for (int i = 0; pid > 0 && i < GENERATIONS_MAX; i++, pid = process_parent(pid)) {
		const struct member *member = target_member(target, pid);

		if (pid == target->pid && !pid_has_ended(target))
			return true;
		if (member && !member->exited &&
		    (!member->start_time || member->start_time == process_start_time(pid)))
			return true;
	}
	return false;
}

static int list_where(const struct target *target, bool (*test)(const struct target *, pid_t),
		      struct tids *pids)
{
	CLEANUP(array_free) struct tids all = {};
	int r = process_list_all(&all);

	for (size_t i = 0; r == 0 && i < all.count; i++)
		if (test(target, all.items[i]))
			r = ARRAY_PUSH(pids, all.items[i]);
	return r;
}

static int family_list(struct target *target, struct tids *pids)
{
	return list_where(target, is_descendant, pids);
}

static bool family_contains(struct target *target, const struct process *process)
{
	return is_descendant(target, process->pid);
}

static bool family_has_ended(const struct target *target)
{
	return pid_has_ended(target) && !target->members.count;
}

const struct scope scope_family = {
	.prefix = "",
	.inherited = true,
	.outlasts_exec = true,
	.parse = pid_parse,
	.list = family_list,
	.contains = family_contains,
	.has_ended = family_has_ended,
};

static int exe_parse(struct target *target, const char *text, const char **glob,
		     struct error *error)
{
	if (text[0] == '/') {
		/* The kernel names a program without its symbolic links. */
		target->path = realpath(text, NULL) ?: strdup(text);
	} else if (!text[0] || strncmp(text, "./", 2) == 0 || strncmp(text, "../", 3) == 0) {
		return error_set(error, -EINVAL,
				 "give its file name or its absolute path, such as exe:nginx",
				 "'exe:%s' names no program", text);
	} else {
		target->path = strndup(text, strcspn(text, "/"));
		*glob = after_slash(text);
	}
	return target->path ? 0 : error_memory(error);
}

static bool exe_takes_program(const struct target *target, const char *path)
{
	if (target->former_path && strcmp(target->former_path, path) == 0)
		return true;
	return strcmp(target->path, target->path[0] == '/' ? path : basename(path)) == 0;
}

static bool runs_program(const struct target *target, pid_t pid)
{
	CLEANUP(free) char *path = process_program(pid);

	return path && exe_takes_program(target, path);
}

static int exe_list(struct target *target, struct tids *pids)
{
	return list_where(target, runs_program, pids);
}

static bool exe_contains(struct target *target, const struct process *process)
{
	return runs_program(target, process->pid);
}

const struct scope scope_exe = {
	.prefix = "exe:",
	.inherited = true,
	.parse = exe_parse,
	.list = exe_list,
	.contains = exe_contains,
	.takes_program = exe_takes_program,
};

static int group_parse(struct target *target, const char *text, const char **glob UNUSED,
		       struct error *error)
{
	return cgroup_new(text, &target->cgroup, error);
}

static int group_list(struct target *target, struct tids *pids)
{
	return cgroup_list(target->cgroup, pids);
}

static bool group_contains(struct target *target, const struct process *process)
{
	return cgroup_contains(target->cgroup, process);
}

static bool group_was_entered(struct target *target)
{
	return cgroup_was_entered(target->cgroup);
}

const struct scope scope_cgroup = {
	.prefix = "cgroup:",
	.inherited = true,
	.outlasts_exec = true,
	.parse = group_parse,
	.list = group_list,
	.contains = group_contains,
	.was_entered = group_was_entered,
};

static int unit_parse(struct target *target, const char *text, const char **glob,
		      struct error *error)
{
	*glob = after_slash(text);
	return unit_pattern(text, strcspn(text, "/"), &target->path, error) ?:
		       cgroup_new_for_units(target->path, &target->cgroup, error);
}

const struct scope scope_unit = {
	.prefix = "unit:",
	.inherited = true,
	.outlasts_exec = true,
	.parse = unit_parse,
	.list = group_list,
	.contains = group_contains,
	.was_entered = group_was_entered,
};

static int file_parse(struct target *target, const char *text, const char **glob UNUSED,
		      struct error *error)
{
	if (text[0] != '/')
		return error_set(error, -EINVAL,
				 "give an absolute path, such as file:/usr/lib/libfoo.so",
				 "'file:%s' names no file", text);
	target->path = realpath(text, NULL);
	if (!target->path && target->patient)
		target->path = strdup(text);
	if (target->path)
		return 0;
	return error_set(error, -errno, "give the path of a file, and patterns with -f",
			 "cannot find %s: %m", text);
}

/* The kernel finds the processes of a file, and the launch follower those of a launch. */
const struct scope scope_file = { .prefix = "file:", .everywhere = true, .parse = file_parse };
const struct scope scope_launch = { .prefix = "" };

static int kernel_parse(struct target *target UNUSED, const char *text, const char **glob,
			struct error *error UNUSED)
{
	*glob = after_slash(text);
	return 0;
}

/* The session's watch of the kernel ends only with the process of --pid. */
static bool kernel_has_ended(const struct target *target UNUSED)
{
	return true;
}

const struct scope scope_kernel = {
	.prefix = "kernel",
	.in_kernel = true,
	.everywhere = true,
	.parse = kernel_parse,
	.has_ended = kernel_has_ended,
};

void module_name_normalize(char *name)
{
	for (char *dash = strchr(name, '-'); dash; dash = strchr(dash, '-'))
		*dash = '_';
}

static int module_parse(struct target *target, const char *text, const char **glob,
			struct error *error)
{
	const size_t length = strcspn(text, "/");
	size_t sound = 0;

	while (isalnum((unsigned char)text[sound]) || text[sound] == '_' || text[sound] == '-')
		sound++;
	if (!length || sound != length || length >= KMOD_NAME_BYTES)
		return error_set(error, -EINVAL,
				 "give one name as lsmod shows it, such as module:ext4",
				 "'module:%s' names no module", text);
	target->path = strndup(text, length);
	if (!target->path)
		return error_memory(error);
	module_name_normalize(target->path);
	*glob = after_slash(text);
	return strings_add(&target->modules, target->path) < 0 ? error_memory(error) : 0;
}

const struct scope scope_module = {
	.prefix = "module:",
	.in_kernel = true,
	.everywhere = true,
	.parse = module_parse,
	.has_ended = kernel_has_ended,
};
