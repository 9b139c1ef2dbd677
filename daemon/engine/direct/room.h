/* SPDX-License-Identifier: GPL-2.0 */
/* Where in an address space an island can go. */
#pragma once

#include "process/image.h"
#include "process/maps.h"

/* Code that shares an island, with all that its stubs must reach by a direct jump. */
struct zone {
	uint64_t start, end;
};

/* The zone of the window at @address: all of @image, unless that is large for a jump. */
struct zone zone_of(const struct image *image, uint64_t address);

/* Which way a process's heap and stack may grow. */
struct growth {
	uint64_t heap_start;
	uint64_t stack_limit; /* in bytes; UINT64_MAX for none */
};

struct growth growth_of(const struct process *process);

/* Free room for @size bytes within reach of all of @zone, out of the way of @growth; or 0. */
uint64_t room_find(const struct maps *maps, struct growth growth, struct zone zone, uint64_t size);
