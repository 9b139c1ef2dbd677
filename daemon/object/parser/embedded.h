/* SPDX-License-Identifier: GPL-2.0 */
/* Profiling calls that were inlined along with their functions, as clang 13 and 14 do with LTO. */
#pragma once

#include <elfutils/libdw.h>

#include "object/parser/records.h"

struct embedded_call {
	struct window window; /* first, for compare_addresses() */
	/* The function that it was inlined with. */
	const char *name;
	const char *file; /* may be NULL */
	uint32_t line;
};

struct embedded_calls {
	struct embedded_call *items;
	size_t count;
	size_t capacity;
};

/* List, by address, those of the sorted @places that lie in inlined code. Returns 0 or -ENOMEM. */
int embedded_find(const struct binary *binary, Dwarf *dwarf, const struct addresses *places,
		  struct embedded_calls *calls);
