/* SPDX-License-Identifier: GPL-2.0 */
/* What .eh_frame and the exception tables say about code. */
#pragma once

#include <elfutils/libdw.h>

#include "object/parser/records.h"

struct unwind_entry {
	uint64_t address;
	uint64_t size;
	uint64_t exceptions; /* the address of its exception table, or 0 */
	uint16_t lead;	     /* how many bytes earlier its function begins; see leads.c */
	bool signal_frame;
};

struct unwind_entries {
	struct unwind_entry *items; /* in the order of the file */
	size_t count;
	size_t capacity;
};

enum frame_state {
	FRAME_UNKNOWN,
	FRAME_AS_AT_ENTRY, /* the stack is as a call leaves it */
	FRAME_BUILT,
	FRAME_OUTERMOST, /* there is no caller */
};

/* Returns 0 or -ENOMEM. Entries that cannot be read are left out. */
int unwind_list(const struct binary *binary, struct unwind_entries *entries);

/* The state just before the instruction at @address. @cfi may be NULL. */
enum frame_state unwind_frame_state(const struct isa *isa, Dwarf_CFI *cfi, uint64_t address);

/* Append the landing pads of @entry. -EILSEQ if its table cannot be read, or -ENOMEM. */
int unwind_landing_pads(const struct binary *binary, const struct unwind_entry *entry,
			struct addresses *pads);

/* From @address to the end of its segment's bytes in the file; empty if it lies in none. */
struct bytes loaded_bytes(const struct binary *binary, uint64_t address);
