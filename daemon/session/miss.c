// SPDX-License-Identifier: GPL-2.0
#include "session/miss.h"

#include <string.h>

#include "process/foreign.h"

static bool has_matched(const struct target *target)
{
	for (size_t i = 0; i < target->patterns.count; i++)
		if (target->matched[i])
			return true;
	return !target->patterns.count;
}

void suggest_program(const struct target *target, struct error *error)
{
	const size_t length = strlen(error->remedy);

	if (target->bare)
		snprintf(error->remedy + length, sizeof(error->remedy) - length,
			 "%s a program of that name, write exe:%s",
			 length && error->remedy[length - 1] == '?' ? " For" : "; for",
			 target->text);
}

static int explain_no_match(const struct tracee *tracee, const struct target *target,
			    const char *where, struct error *error)
{
	CLEANUP(array_free) ARRAY(struct object *) objects = {};
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(free) char *patterns = strings_join(&target->patterns, "' or '");
	CLEANUP(free) char *near = NULL;

	for (size_t i = 0; i < tracee->files.count; i++)
		if (tracee->files.items[i]->image &&
		    target_covers(target, tracee->files.items[i]) &&
		    ARRAY_PUSH(&objects, tracee->files.items[i]->image->object) < 0)
			return error_memory(error);
	object_suggest(objects.items, objects.count, target->patterns.items[0], &names);
	near = strings_join(&names, ", ");
	if (!patterns || !near)
		return error_memory(error);
	error_format(error, "check the spelling, or try a wider glob such as '*parse*'",
		     "no function in %s%s matches '%s'", where,
		     tracee->kernel ? "" : " or its libraries", patterns);
	if (names.count)
		error_remedy(error, "did you mean: %s?", near);
	suggest_program(target, error);
	return -ENOENT;
}

/* A refusal carries no notes, and a debug file that was passed over may be its cause. */
static int blame_debug_file(const struct snapshot *base, int code, struct error *error)
{
	const size_t length = strlen(error->cause);

	for (size_t i = 0; i < base->notes.count; i++) {
		if (!strstr(base->notes.items[i], "the debug file "))
			continue;
		snprintf(error->cause + length, sizeof(error->cause) - length, "; %s",
			 base->notes.items[i]);
		error_remedy(error, "give --debug-dir the debug files of this very build");
		break;
	}
	return code;
}

static const char *describe(const struct image *program, const struct target *target)
{
	if (target->scope == &scope_kernel)
		return "the kernel or its loaded modules";
	if (target->scope == &scope_module)
		return target->path;
	return program ? program->path : target->text;
}

int explain_miss(const struct watch *watch, const struct target *target, struct error *error)
{
	const struct tracee *tracee = watch->tracee;
	const struct image *program = tracee_program(tracee);
	const struct snapshot *base = watch->results->base;
	const char *where = describe(program, target);

	for (size_t i = 0; !program && !tracee->kernel && i < tracee->files.count; i++) {
		if (tracee->files.items[i]->error) {
			*error = *tracee->files.items[i]->error;
			return -ENOEXEC;
		}
	}
	if (!has_matched(target) && program && tracee->process &&
	    foreign_check_emulated(tracee->process, program->path, error) < 0)
		return -ENOEXEC;
	if (!has_matched(target))
		return blame_debug_file(base, explain_no_match(tracee, target, where, error),
					error);
	if (base->skipped.count && strstr(base->skipped.items[0].reason, "inlined into"))
		return error_set(error, -ENOENT, "trace those functions, or build it with noinline",
				 "%s cannot be traced: %s", base->skipped.items[0].name,
				 base->skipped.items[0].reason);
	if (!base->skipped.count && !watch->spec->excludes.count)
		return error_set(error, -ENOENT,
				 tracee->kernel ?
					 "build it with ftrace's sites or with XRay sleds" :
					 "install its debug file, or give --debug-dir",
				 "no function is to be found in %s", where);
	if (!base->skipped.count)
		return error_set(error, -ENOENT, "narrow --exclude",
				 "every function of %s that matches is excluded", where);
	if (target->traced && tracee->attachment->engine == &engine_direct_module &&
	    !watch->has_probed && tracee->committed)
		return error_set(
			error, -ENOENT,
			"disable the tracing sessions that have it, or start those with --engine=kmod",
			"process %d is already patched through the module, which cannot trace %s: %s",
			tracee->process->pid, base->skipped.items[0].name,
			base->skipped.items[0].reason);
	return error_set(error, -ENOENT,
			 target->traced && !tracee->kernel ?
				 "remove the other tracer, or try another engine" :
				 "'xtracectl inspect' shows what can be traced there",
			 "no function of %s that matches can be traced; %s: %s", where,
			 base->skipped.items[0].name, base->skipped.items[0].reason);
}

void note_idle_patterns(struct results *results, const struct target *target)
{
	for (size_t i = 0; i < target->patterns.count; i++)
		if (!target->matched[i])
			results_note(results, "'%s' matched no function of %s",
				     target->patterns.items[i], target->text);
}
