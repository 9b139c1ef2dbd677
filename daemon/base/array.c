// SPDX-License-Identifier: GPL-2.0
#include "base/array.h"

#include <errno.h>
#include <string.h>

#include "base/macro.h"

#define LARGE_BYTES (256 << 10)

/* The pages of a large calloc() take no memory until they are written, and half may never be. */
static void *enlarge(void *old, size_t old_bytes, size_t count, size_t size)
{
	char *grown;

	if (old_bytes < LARGE_BYTES) {
		grown = reallocarray(old, count, size);
		if (grown)
			memset(grown + old_bytes, 0, count * size - old_bytes);
		return grown;
	}
	grown = calloc(count, size);
	if (grown) {
		memcpy(grown, old, old_bytes);
		free(old);
	}
	return grown;
}

int array_grow(void *items, size_t *capacity, size_t wanted, size_t size)
{
	size_t next;
	char *grown;

	if (wanted <= *capacity)
		return 0;
	next = MAX(wanted, *capacity * 2);
	memcpy(&grown, items, sizeof(grown));
	grown = enlarge(grown, *capacity * size, next, size);
	if (!grown)
		return -ENOMEM;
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
