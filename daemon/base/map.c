// SPDX-License-Identifier: GPL-2.0
#include "base/map.h"

#include <errno.h>

#include "base/macro.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
#define FIRST_CAPACITY 16

static size_t home_of(const struct map *map, uint64_t key)
{
	return (key * GOLDEN_RATIO) >> (64 - __builtin_ctzl(map->capacity));
}

/* The entry of @key, or the free one where it would go. At least half the entries are free. */
static struct map_entry *find(const struct map *map, uint64_t key)
{
	size_t at = home_of(map, key);

	while (map->entries[at].value && map->entries[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->entries[at];
}

static int grow(struct map *map)
{
	struct map next = { .capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY,
			    .count = map->count };

	next.entries = calloc(next.capacity, sizeof(*next.entries));
	if (!next.entries)
		return -ENOMEM;
	MAP_FOREACH(entry, map)
		*find(&next, entry->key) = *entry;
	free(map->entries);
	*map = next;
	return 0;
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? find(map, key)->value : NULL;
}

int map_put(struct map *map, uint64_t key, void *value)
{
	struct map_entry *entry;

	if (map->count * 2 >= map->capacity && grow(map) < 0)
		return -ENOMEM;
	entry = find(map, key);
	map->count += !entry->value;
	*entry = (struct map_entry){ key, value };
	return 0;
}

void *map_remove(struct map *map, uint64_t key)
{
	const size_t mask = map->capacity - 1;
	void *value = map_get(map, key);
	size_t hole;

	if (!value)
		return NULL;
	hole = (size_t)(find(map, key) - map->entries);
	/* Pull back each later entry of the run whose search would now end at the hole. */
	for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
		const size_t home = home_of(map, map->entries[at].key);

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->entries[hole].value = NULL;
	map->count--;
	return value;
}

void map_clear(struct map *map)
{
	free(map->entries);
	*map = (struct map){};
}

struct map_entry *map_next(const struct map *map, size_t from)
{
	for (; from < map->capacity; from++)
		if (map->entries[from].value)
			return &map->entries[from];
	return NULL;
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
	const uint8_t *byte = bytes;
	uint64_t hash = size;

	while (size--) {
		hash = (hash ^ *byte++) * GOLDEN_RATIO;
		hash ^= hash >> 29;
	}
	return hash;
}
