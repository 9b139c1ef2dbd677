/* SPDX-License-Identifier: GPL-2.0 */
/* Mapping the anchor, the arena and islands into a process, by system calls injected with ptrace.
 */
#pragma once

#include "engine/direct/arena.h"
#include "engine/direct/journal.h"

/* What the direct engine has in one process. */
struct residence {
	int memory;
	struct journal journal;
	struct runtime_settings settings;
	struct arena *arena; /* NULL before the first set-up */
	uint64_t arena_address;
};

/* The stubs that an image is about to get. */
struct demand {
	const struct image *image;
	size_t windows;
};

/* Map whatever is still missing for @demands, in one pause, or in none if nothing is. */
int setup_residence(struct attachment *attachment, struct residence *residence,
		    const struct demand *demands, size_t count, struct error *error);

/* Stop the stubs from touching the arena, and give up the journal. */
void setup_vacate(int memory, struct journal *journal);
