// SPDX-License-Identifier: GPL-2.0
#include "session/target.h"

#include <string.h>
#include <sys/stat.h>

#include "process/cgroup.h"
#include "session/request.h"
#include "session/tracee.h"

static int finish(struct target *target, const char *text, const struct strings *patterns,
		  struct error *error)
{
	if (strings_add_all(&target->patterns, patterns) < 0)
		return error_memory(error);
	if (strings_contain(&target->patterns, ""))
		return error_set(error, -EINVAL,
				 "give a function's name or a glob, such as 'parse_*'",
				 "a pattern of '%s' is empty", text);
	target->text = strdup(text);
	target->matched = calloc(target->patterns.count + 1, sizeof(*target->matched));
	return target->text && target->matched ? 0 : error_memory(error);
}

const struct scope *target_find_scope(const char *text, bool children)
{
	static const struct scope *const named[] = { &scope_exe, &scope_unit, &scope_cgroup,
						     &scope_file, &scope_module };
	const size_t digits = strspn(text, "0123456789");

	if (digits && (!text[digits] || text[digits] == '/'))
		return children ? &scope_family : &scope_pid;
	if (strcmp(text, "kernel") == 0 || strncmp(text, "kernel/", strlen("kernel/")) == 0)
		return &scope_kernel;
	for (size_t i = 0; i < ARRAY_SIZE(named); i++)
		if (strncmp(text, named[i]->prefix, strlen(named[i]->prefix)) == 0)
			return named[i];
	return NULL;
}

int target_explain_no_scope(const char *text, struct error *error)
{
	error_format(
		error,
		"write PID[/GLOB], exe:NAME[/GLOB], unit:NAME[/GLOB], cgroup:PATH, file:PATH, kernel/GLOB or module:NAME[/GLOB]",
		"'%s' is not a target", text);
	if (text[0] == '/')
		error_remedy(error, "did you mean exe:%s or file:%s? Otherwise, give a PID", text,
			     text);
	else if (*text && !memchr(text, ':', strcspn(text, "/")))
		error_remedy(error, "for a program of that name, write exe:%s; or PID[/GLOB]",
			     text);
	return -EINVAL;
}

int target_parse(const char *text, const struct request *request, struct target *target,
		 struct error *error)
{
	const struct strings *patterns = &request->patterns;
	const bool children = request->children;
	const char *glob = NULL;
	int r = 0;

	*target = (struct target){ .scope = target_find_scope(text, children),
				   .patient = request->is_rule };
	target->bare = !target->scope && *text && !strpbrk(text, "/:");
	if (target->bare)
		target->scope = &scope_kernel;
	if (!target->scope)
		return target_explain_no_scope(text, error);
	if (children && target->scope != &scope_family)
		return error_set(error, -EINVAL, "leave it out, or give a pid",
				 "--children does not apply to '%s'", text);
	if (target->bare)
		glob = text;
	else
		r = target->scope->parse(target, text + strlen(target->scope->prefix), &glob,
					 error);
	if (r < 0)
		return r;
	if (target->scope == &scope_kernel && !glob && !patterns->count)
		return error_set(
			error, -EINVAL,
			"add a pattern, such as 'kernel/vfs_*'; or count them all with --count 'kernel/*'",
			"'kernel' names no function");
	if (glob && strings_add(&target->patterns, glob) < 0)
		return error_memory(error);
	return finish(target, text, patterns, error);
}

int target_for_launch(pid_t pid, const struct strings *patterns, struct target *target,
		      struct error *error)
{
	*target = (struct target){ .scope = &scope_launch, .pid = pid };
	return finish(target, "the command", patterns, error);
}

void target_clear(struct target *target)
{
	MAP_FOREACH(entry, &target->members)
		free(entry->value);
	map_clear(&target->members);
	process_freep(&target->process);
	cgroup_freep(&target->cgroup);
	free(target->path);
	free(target->former_path);
	free(target->text);
	free(target->matched);
	strings_clear(&target->patterns);
	strings_clear(&target->modules);
}

uint64_t target_stamp(const struct stat *file)
{
	const uint64_t parts[] = { file->st_dev, file->st_ino, (uint64_t)file->st_size,
				   (uint64_t)file->st_mtim.tv_sec,
				   (uint64_t)file->st_mtim.tv_nsec };

	return hash_bytes(parts, sizeof(parts)) | 1;
}

bool target_covers(const struct target *target, const struct loaded *file)
{
	const struct image *image = file->image;

	if (file->module)
		return strings_contain(&target->modules, file->module);
	if (image->in_kernel)
		return target->scope == &scope_kernel;
	/* A scope without a pattern leaves out the libraries that nobody built to be traced. */
	return target->scope->everywhere || target->patterns.count || image->is_program ||
	       (object_info(image->object)->traits & OBJECT_INSTRUMENTED);
}

struct member *target_admit(struct target *target, pid_t pid)
{
	struct member *member = target_member(target, pid);

	if (member)
		return member;
	member = calloc(1, sizeof(*member));
	if (member && map_put(&target->members, (uint64_t)pid, member) == 0)
		return member;
	free(member);
	return NULL;
}

void target_dismiss(struct target *target, pid_t pid)
{
	free(map_remove(&target->members, (uint64_t)pid));
}
