/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of a file, with their names. */
#pragma once

#include "object/parser/binary.h"

struct candidate {
	uint64_t address; /* first, for compare_addresses() */
	uint64_t size;
	const char **names; /* the preferred one first; always at least one */
	size_t n_names;
	size_t n_ifunc_names; /* the last of them, which are of IFUNCs that it implements */
	bool unnamed;	      /* it has no symbol, and its name is made from its address */
	bool inlined;	      /* it stands for inlined copies, and lies inside another candidate */
	const char *file;
	uint32_t line;
	struct strings inlined_into;
};

/* Code that the resolver of an IFUNC refers to. */
struct variant {
	uint64_t address;
	uint64_t resolver;
	const char *name; /* of the IFUNC */
};

/* By address. A zeroed catalog is empty. */
struct catalog {
	struct candidate *items;
	size_t count;
	size_t capacity;
	const char **names; /* the room for those of all candidates */
	ARRAY(struct variant) variants;
};

/* Code that a site finder knows to be a function, whether or not a symbol says so. */
struct extent {
	uint64_t address;
	uint64_t size;
};

struct extents {
	struct extent *items;
	size_t count;
	size_t capacity;
};

/* Returns 0 or -ENOMEM. */
int catalog_build(struct binary *binary, const struct extents *extents, struct catalog *catalog);

/* Fill in file and line, where the debug information has them. */
void catalog_find_lines(struct binary *binary, struct catalog *catalog);
