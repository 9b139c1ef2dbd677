// SPDX-License-Identifier: GPL-2.0
#include "process/unit.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "process/census.h"
#include "process/stat.h"

static bool has_suffix(const char *name, const char *suffixes)
{
	const char *dot = strrchr(name, '.');
	const char *at = dot ? strstr(suffixes, dot) : NULL;

	return at && at[strlen(dot)] == ' ';
}

int unit_pattern(const char *name, size_t length, char **pattern, struct error *error)
{
	char stem[NAME_MAX + 1];
	const char *suffix = "service";
	size_t sound = 0;

	while (sound < length &&
	       (isalnum((unsigned char)name[sound]) || strchr(":-_.\\@*?[]!", name[sound])))
		sound++;
	if (!length || sound < length || length > NAME_MAX || name[0] == '.' || name[0] == '@')
		return error_set(error, -EINVAL,
				 "give its name as systemctl shows it, such as unit:nginx.service",
				 "'unit:%.200s' names no unit", name);
	snprintf(stem, sizeof(stem), "%.*s", (int)length, name);
	if (has_suffix(stem, ".target .timer .path .device .automount "))
		return error_set(error, -EINVAL, "name the service that it starts",
				 "a unit such as %s has no processes", stem);
	if (has_suffix(stem, ".service .scope .slice .socket .mount .swap .* ")) {
		char *dot = strrchr(stem, '.');

		*dot = '\0';
		suffix = dot + 1;
	}
	/* A template stands for its instances. */
	if (asprintf(pattern, "%s%s.%s", stem, stem[strlen(stem) - 1] == '@' ? "*" : "", suffix) >=
	    0)
		return 0;
	*pattern = NULL;
	return error_memory(error);
}

/* Below the first group that is no slice, names are a container's or a user's business. */
enum unit_place unit_place(const char *pattern, const char *path)
{
	char name[NAME_MAX + 1];

	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		snprintf(name, sizeof(name), "%.*s", (int)length, path);
		/* systemd puts _ before a name that could be taken for a controller's file. */
		if (fnmatch(pattern, name + (name[0] == '_'), FNM_NOESCAPE) == 0)
			return UNIT_WITHIN;
		if (!has_suffix(name, ".slice "))
			return UNIT_APART;
	}
	return UNIT_ABOVE;
}

bool unit_is_spawning(const struct process *process)
{
	CLEANUP(free) char *program = process_program(process->pid);
	const char *name = program ? basename(program) : "";

	return strcmp(name, "systemd-executor") == 0 ||
	       (strcmp(name, "systemd") == 0 &&
		(task_stat_read_at(process->directory).flags & TASK_FORKED_WITHOUT_EXEC));
}
