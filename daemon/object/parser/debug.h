/* SPDX-License-Identifier: GPL-2.0 */
/* Symbols and DWARF from outside the file's own tables. */
#pragma once

#include "object/parser/binary.h"

/* Whether the file @fd describes @binary. The error says why not. */
int debug_check(const struct binary *binary, int fd, struct error *error);

/* Add the symbols of the debug file @fd or, if that is -1, of the file's MiniDebugInfo. */
int debug_load(struct binary *binary, int fd);

/* The size of all DWARF sections once unpacked, and whether any is packed. */
uint64_t debug_size(const struct binary *binary, bool *packed);

/* Opened on first use. NULL if there is none, or it is too large to unpack. */
Dwarf *debug_dwarf(struct binary *binary);
