// SPDX-License-Identifier: GPL-2.0
#include "object/nearest.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/macro.h"

#define PATTERN_MAX 64
#define NAME_MAX_COMPARED 256
#define LETTERS_PER_EDIT 4
#define EDITS_MAX 3

/*
 * The fewest insertions, deletions, changes and swaps of neighbours that make @pattern a part of
 * @name. A star takes any run of letters for free.
 */
static unsigned int count_edits(const uint8_t *pattern, size_t length, const char *name)
{
	uint8_t columns[3][PATTERN_MAX + 1] = {};
	unsigned int best = PATTERN_MAX;
	int previous = 0;

	for (size_t i = 1; i <= length; i++)
		columns[0][i] = columns[0][i - 1] + (pattern[i - 1] != '*');
	for (size_t j = 1; j <= NAME_MAX_COMPARED && name[j - 1]; j++) {
		const uint8_t *older = columns[(j + 1) % 3], *old = columns[(j + 2) % 3];
		const int letter = tolower((uint8_t)name[j - 1]);
		uint8_t *new = columns[j % 3];

		for (size_t i = 1; i <= length; i++) {
			const int wanted = pattern[i - 1];
			int cost = MIN(old[i], new[i - 1]) + (wanted != '*');

			cost = MIN(cost, old[i - 1] + (wanted != letter && wanted != '?'));
			if (i > 1 && wanted == previous && pattern[i - 2] == letter)
				cost = MIN(cost, older[i - 2] + 1);
			new[i] = (uint8_t)cost;
		}
		best = MIN(best, new[length]);
		previous = letter;
	}
	return best;
}

uint64_t nearest_distance(const char *pattern, const char *name)
{
	const size_t length = strnlen(pattern, PATTERN_MAX), name_length = strlen(name);
	uint8_t lower[PATTERN_MAX];
	size_t letters = 0;
	uint64_t edits;

	for (size_t i = 0; i < length; i++) {
		lower[i] = (uint8_t)tolower((uint8_t)pattern[i]);
		letters += pattern[i] != '*';
	}
	edits = count_edits(lower, length, name);
	if (!letters || edits > MIN(letters / LETTERS_PER_EDIT, EDITS_MAX))
		return NEAREST_FAR;
	/* Among equals, the name with the least around the match wins. */
	return edits << 32 | (MAX(name_length, letters) - MIN(name_length, letters));
}

static void remove_at(struct nearest *nearest, size_t at)
{
	free(nearest->items[at].name);
	nearest->count--;
	memmove(&nearest->items[at], &nearest->items[at + 1],
		(nearest->count - at) * sizeof(nearest->items[0]));
}

int nearest_offer(struct nearest *nearest, const char *name, uint64_t distance)
{
	size_t at = 0;
	char *copy;

	for (; at < nearest->count && nearest->items[at].distance <= distance; at++)
		if (strcmp(nearest->items[at].name, name) == 0)
			return 0;
	if (at == NEAREST_MAX || distance == NEAREST_FAR)
		return 0;
	copy = strdup(name);
	if (!copy)
		return -ENOMEM;
	for (size_t i = nearest->count; i-- > at;)
		if (strcmp(nearest->items[i].name, name) == 0)
			remove_at(nearest, i);
	if (nearest->count == NEAREST_MAX)
		remove_at(nearest, NEAREST_MAX - 1);
	memmove(&nearest->items[at + 1], &nearest->items[at],
		(nearest->count - at) * sizeof(nearest->items[0]));
	nearest->items[at] = (struct near_name){ distance, copy };
	nearest->count++;
	return 0;
}

void nearest_clear(struct nearest *nearest)
{
	for (size_t i = 0; i < nearest->count; i++)
		free(nearest->items[i].name);
	nearest->count = 0;
}
