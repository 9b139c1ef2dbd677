/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How a file's code divides into pieces, and what refers to them. Nothing here depends on which
 * functions are selected: what is worked out late is only a cache.
 */
#pragma once

#include "arch/decode.h"
#include "object/parser/catalog.h"
#include "object/parser/plain/unwind.h"

/* Code that a symbol or an unwind entry describes: a function, or a cold part of one. */
struct piece {
	uint64_t address; /* first, for compare_addresses() */
	uint64_t end;
	uint64_t limit; /* of the gap that follows, which only this piece may use */
	const struct unwind_entry *unwind;
	struct piece *owner; /* if it is a cold part; see piece_find_owner() */
	bool named;	     /* a symbol says that it is a function */
	bool named_cold;
	bool sized;
	bool restartable; /* it holds a restartable sequence */
	bool swept, undecodable, owner_known;
};

/* Bytes that may be an instruction that refers to code outside its own piece. */
struct reference {
	uint64_t target; /* first, for compare_addresses() */
	uint64_t source;
	enum reference_kind kind;
};

struct references {
	struct reference *items;
	size_t count;
	size_t capacity;
};

struct layout {
	const struct binary *binary;
	Dwarf_CFI *cfi;
	uint64_t entry_point;
	bool fixed;	   /* it cannot move, so it holds addresses without relocations */
	bool shadow_stack; /* it is marked as fit for them */
	struct unwind_entries unwind;
	struct extents texts;	    /* the sections of code, but for linkage tables; sorted */
	struct extents data;	    /* what symbols mark as data in those; sorted */
	ARRAY(struct piece) pieces; /* sorted; they do not overlap */
	struct references far;	    /* sorted; see references_into() */
	struct addresses relocated; /* sorted: words of code that the loader writes */

	/* Bitmaps of the @span bytes from @low on. */
	uint64_t low, span;
	uint8_t *starts;     /* a piece starts here */
	uint8_t *pointed;    /* data or a symbol points here; at a start, also a call or any code */
	uint8_t *boundaries; /* an instruction of a swept piece starts here */
};

static inline bool layout_test(const struct layout *layout, const uint8_t *bitmap, uint64_t address)
{
	const uint64_t at = address - layout->low;

	return at < layout->span && (bitmap[at / 8] >> at % 8 & 1);
}

static inline void layout_set(const struct layout *layout, uint8_t *bitmap, uint64_t address)
{
	const uint64_t at = address - layout->low;

	if (at < layout->span)
		bitmap[at / 8] |= (uint8_t)(1 << at % 8);
}

/* These return 0 or -ENOMEM. */
int layout_read(const struct binary *binary, struct layout *layout);
int layout_find_leads(struct layout *layout);
int layout_find_pointers(struct layout *layout);
int layout_find_references(struct layout *layout);

/* Replace @found with the references from other code into @piece and its gap. */
int references_into(struct layout *layout, const struct piece *piece, struct references *found);

/* Set @piece->owner to the function whose cold part it is, if any. */
int piece_find_owner(struct layout *layout, struct piece *piece);

/* Whether a symbol marks any of the @size bytes at @address as data. */
bool layout_is_data(const struct layout *layout, uint64_t address, uint64_t size);

/* The piece that holds @address, or NULL. */
struct piece *piece_at(const struct layout *layout, uint64_t address);

/* The piece of the unwind entry @step places from that of @piece, or NULL. */
struct piece *piece_beside(const struct layout *layout, const struct piece *piece, int step);
