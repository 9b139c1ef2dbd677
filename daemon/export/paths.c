// SPDX-License-Identifier: GPL-2.0
#include "export/paths.h"

#include <errno.h>

static uint64_t key_of(uint32_t parent, uint32_t function)
{
	return (uint64_t)parent << 32 | function;
}

bool paths_find(const struct paths *paths, uint32_t function, uint32_t *place)
{
	const uintptr_t found = (uintptr_t)map_get(&paths->places, key_of(*place, function));

	if (found)
		*place = (uint32_t)(found - 1);
	return found;
}

int paths_descend(struct paths *paths, uint32_t function, uint32_t *place)
{
	const struct snapshot_node node = { .parent = *place, .function = function };
	const uintptr_t index = paths->nodes.count;

	if (paths_find(paths, function, place))
		return 0;
	if (index == MAX_PATHS)
		return -E2BIG;
	if (ARRAY_PUSH(&paths->nodes, node) < 0)
		return -ENOMEM;
	*place = (uint32_t)index;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds indices */
	return map_put(&paths->places, key_of(node.parent, function), (void *)(index + 1));
}

void paths_clear(struct paths *paths)
{
	free(paths->nodes.items);
	map_clear(&paths->places);
	*paths = (struct paths){};
}
