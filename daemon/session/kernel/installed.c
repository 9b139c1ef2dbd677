// SPDX-License-Identifier: GPL-2.0
#include "session/kernel/installed.h"

#include <limits.h>
#include <string.h>
#include <sys/utsname.h>

#include "object/kernel.h"
#include "object/nearest.h"
#include "session/target.h"

/* Each line begins with a module's path. A list that cannot be read names none. */
static void read_list(const char *list, struct strings *names)
{
	CLEANUP(fclose) FILE *file = NULL;
	CLEANUP(free) char *line = NULL;
	char path[PATH_MAX];
	struct utsname host;
	size_t size = 0;

	if (uname(&host) < 0)
		return;
	snprintf(path, sizeof(path), "/lib/modules/%s/%s", host.release, list);
	file = fopen(path, "re");
	while (file && getline(&line, &size, file) > 0) {
		char *name;

		line[strcspn(line, ":\n")] = '\0';
		name = basename(line);
		name[strcspn(name, ".")] = '\0';
		module_name_normalize(name);
		strings_add(names, name);
	}
}

static char *near_names(const char *name, const struct strings *names)
{
	CLEANUP(nearest_clear) struct nearest nearest = {};
	CLEANUP(strings_clear) struct strings best = {};

	for (size_t i = 0; i < names->count; i++)
		nearest_offer(&nearest, names->items[i], nearest_distance(name, names->items[i]));
	for (size_t i = 0; i < nearest.count; i++)
		strings_add(&best, nearest.items[i].name);
	return best.count ? strings_join(&best, ", ") : NULL;
}

int installed_explain(const char *name, struct results *results, struct error *error)
{
	CLEANUP(strings_clear) struct strings built_in = {};
	CLEANUP(strings_clear) struct strings names = {};
	CLEANUP(free) char *near = NULL;

	read_list("modules.builtin", &built_in);
	if (strings_contain(&built_in, name)) {
		error_format(error, "", "%s is built into this kernel, and is no module", name);
		error_remedy(error, "name its functions, such as 'kernel/%s_*'", name);
		return -ENOENT;
	}
	results_note(results,
		     "module %s was not loaded as the session began; it is traced when it loads",
		     name);
	read_list("modules.dep", &names);
	if (strings_contain(&names, name))
		return 0;
	kernel_list_modules(&names);
	near = near_names(name, &names);
	if (near)
		results_note(results, "no module %s is installed; did you mean: %s?", name, near);
	return 0;
}
