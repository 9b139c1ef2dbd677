// SPDX-License-Identifier: GPL-2.0
#include "groups.h"

#include <string.h>

#include "results.h"

#define NAMES_ON_TERMINAL 5

void groups_clear(struct groups *groups)
{
	for (size_t i = 0; i < groups->list.count; i++) {
		free(groups->list.items[i].heading);
		strings_clear(&groups->list.items[i].names);
	}
	free(groups->list.items);
}

int groups_add(struct groups *groups, const char *what, const char *why, const char *name)
{
	struct group group = {};
	size_t index = 0;

	if (asprintf(&group.heading, "%s: %s", what, why) < 0)
		return -ENOMEM;
	while (index < groups->list.count &&
	       strcmp(groups->list.items[index].heading, group.heading) != 0)
		index++;
	if (index < groups->list.count || ARRAY_PUSH(&groups->list, group) < 0)
		free(group.heading);
	return index < groups->list.count ? strings_add(&groups->list.items[index].names, name) :
					    -ENOMEM;
}

void groups_print(const struct groups *groups, const struct screen *screen)
{
	for (size_t i = 0; i < groups->list.count; i++) {
		const struct group *group = &groups->list.items[i];
		const size_t count = group->names.count;
		const size_t shown =
			screen->is_terminal ? MIN(count, (size_t)NAMES_ON_TERMINAL) : count;

		fputc('\n', screen->out);
		print_line(screen->out, "  %s (%zu function%s)", group->heading, count,
			   plural(count));
		for (size_t j = 0; j < shown; j++)
			print_line(screen->out, "    %s", group->names.items[j]);
		if (shown < count)
			print_line(screen->out, "    and %zu more, which --json lists",
				   count - shown);
	}
}
