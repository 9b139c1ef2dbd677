/* SPDX-License-Identifier: GPL-2.0 */
/* What an entry of xray_instr_map and the code at its sled say, in a file or in the kernel. */
#pragma once

#include <stdbool.h>

#include "arch/isa.h"

enum map_kind {
	MAP_ENTRY,
	MAP_EXIT,
	MAP_TAIL,
	MAP_ENTRY_WITH_ARGUMENT,
	MAP_CUSTOM_EVENT,
	MAP_TYPED_EVENT,
};

struct listed_sled {
	uint64_t function;
	uint64_t address;
	uint8_t kind; /* enum map_kind, if the map is sound */
};

static inline bool sled_kind_is_entry(uint8_t kind)
{
	return kind == MAP_ENTRY || kind == MAP_ENTRY_WITH_ARGUMENT;
}

/*
 * @code holds the @size bytes from the sled on. A tail sled gives SITE_TAIL_UNKNOWN, and @jump for
 * the caller to resolve. -EILSEQ if the bytes are not what they must be.
 */
int sled_read(const struct isa *isa, const struct listed_sled *sled, const uint8_t *code,
	      size_t size, struct site *site, struct window *window, struct jump *jump);
