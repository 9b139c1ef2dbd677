/* SPDX-License-Identifier: GPL-2.0 */
/* Growable arrays. */
#pragma once

#include <stddef.h>

/* A zeroed ARRAY() is empty, and free(array.items) releases it. */
#define ARRAY(type)              \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* Make room for @wanted items of @size at *@items. New room is zeroed. Returns 0 or -ENOMEM. */
int array_grow(void *items, size_t *capacity, size_t wanted, size_t size);

#define ARRAY_RESERVE(array, wanted) \
	array_grow(&(array)->items, &(array)->capacity, wanted, sizeof(typeof(*(array)->items)))

/* Append a value. Yields 0 or -ENOMEM. */
#define ARRAY_PUSH(array, ...)                                               \
	({                                                                   \
		const int grown_ = ARRAY_RESERVE(array, (array)->count + 1); \
		if (grown_ == 0)                                             \
			(array)->items[(array)->count++] = (__VA_ARGS__);    \
		grown_;                                                      \
	})

/* Remove an item by moving the last one into its place. */
#define ARRAY_SWAP_REMOVE(array, index) ((array)->items[index] = (array)->items[--(array)->count])

/* CLEANUP(array_free) on any ARRAY(). */
void array_freep(void *array);
