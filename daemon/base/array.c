// SPDX-License-Identifier: GPL-2.0
#include "base/array.h"

#include <errno.h>
#include <string.h>

#include "base/macro.h"

int array_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
	size_t next;
	char *grown;

	if (wanted <= *capacity)
		return 0;
	next = MAX(wanted, *capacity * 2);
	memcpy(&grown, items, sizeof(grown));
	grown = reallocarray(grown, next, size);
	if (!grown)
		return -ENOMEM;
	memset(grown + *capacity * size, 0, (next - *capacity) * size);
	memcpy(items, &grown, sizeof(grown));
	*capacity = next;
	return 0;
}

void array_freep(void *array)
{
	void *items;

	memcpy(&items, array, sizeof(items));
	free(items);
}
