/* SPDX-License-Identifier: GPL-2.0 */
/* A hash table from 64-bit keys to pointers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	void *value; /* NULL in a free entry */
};

/* A zeroed map is empty. */
struct map {
	struct map_entry *entries;
	size_t capacity;
	size_t count;
};

void *map_get(const struct map *map, uint64_t key);

/* Add or replace. @value must not be NULL. Returns 0 or -ENOMEM. */
int map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that @key had, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* Forget every entry; the values remain the caller's. Also serves as CLEANUP(map_clear). */
void map_clear(struct map *map);
#define map_clearp map_clear

/* The first used entry at or after index @from, or NULL. */
struct map_entry *map_next(const struct map *map, size_t from);

/* The map must not change during the walk. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @entry is a name to declare. */
#define MAP_FOREACH(entry, map)                                 \
	for (struct map_entry *entry = map_next(map, 0); entry; \
	     entry = map_next(map, (size_t)(entry - (map)->entries) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A key for bytes that are not themselves one. Equal keys do not prove equal bytes. */
uint64_t hash_bytes(const void *bytes, size_t size);
