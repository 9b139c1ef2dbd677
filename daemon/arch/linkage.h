/* SPDX-License-Identifier: GPL-2.0 */
/* How ELF files for this processor are marked and relocated. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum relocation_kind {
	RELOCATION_OTHER,
	RELOCATION_RELATIVE, /* the load bias plus the addend */
	RELOCATION_ABSOLUTE, /* a symbol plus the addend, in data that the program may change */
	RELOCATION_IFUNC,    /* what the resolver at the addend returns */
	RELOCATION_IMPORT,   /* a symbol, in a slot that only the loader writes */
};

struct linkage_ops {
	enum relocation_kind (*relocation_kind)(uint32_t type);

	/* Put in @found up to @most addresses that the @size bytes of @code take or load from. */
	size_t (*references)(const uint8_t *code, size_t size, uint64_t address, uint64_t *found,
			     size_t most);

	/* Whether a local @symbol is a linker's name for a veneer. NULL if there are none. */
	bool (*names_veneer)(const char *symbol);
};
