// SPDX-License-Identifier: GPL-2.0
#include "session/target.h"

#include <limits.h>
#include <string.h>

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

int target_parse(const char *text, const struct strings *patterns, struct target *target,
		 struct error *error)
{
	const char *rest = text + strspn(text, "0123456789");
	const long pid = strtol(text, NULL, 10);

	*target = (struct target){ .scope = SCOPE_PID };
	if (rest == text || (*rest && *rest != '/'))
		return error_set(error, -EINVAL, "write PID or PID/GLOB, such as 1234/parse_*",
				 "'%s' is not a target", text);
	if (pid <= 0 || pid > INT_MAX)
		return error_set(error, -ESRCH, "find the pid with pgrep or ps",
				 "no process has pid %.*s", (int)(rest - text), text);
	target->pid = (pid_t)pid;
	if (*rest && strings_add(&target->patterns, rest + 1) < 0)
		return error_memory(error);
	return finish(target, text, patterns, error);
}

int target_for_launch(pid_t pid, const struct strings *patterns, struct target *target,
		      struct error *error)
{
	*target = (struct target){ .scope = SCOPE_LAUNCH, .pid = pid };
	return finish(target, "the command", patterns, error);
}

void target_clear(struct target *target)
{
	free(target->text);
	free(target->matched);
	strings_clear(&target->patterns);
}
