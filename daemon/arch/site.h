/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Where a function can be observed. Addresses are those of the object file, before its load bias.
 *
 * A site is a point at which an event happens. A window is the code that the direct engine
 * replaces with a jump in order to reach the sites inside it.
 */
#pragma once

#include <stdint.h>

enum site_role {
	SITE_ENTRY,
	SITE_EXIT,
	SITE_TAIL,	   /* a jump to a known function; see site.tail */
	SITE_TAIL_UNKNOWN, /* an indirect jump that leaves the function, or may do so */
	SITE_LOOP,	   /* a jump back to the entry site, which makes that entry no call */
};

/* The register from which the stack pointer at the function's entry is derived. */
enum site_base {
	SITE_BASE_SP,
	SITE_BASE_FP,
};

/* Why no window holds a site. */
enum site_hindrance {
	HINDRANCE_NONE,
	HINDRANCE_NO_ROOM,
	HINDRANCE_UNRESOLVED, /* an indirect jump could land in any window of several instructions
			       */
	HINDRANCE_PINNED,     /* its instruction cannot move */
	HINDRANCE_COUNT,
};

/* Any other condition is 1 plus a code that the processor's trap_regs.h can evaluate. */
#define SITE_ALWAYS 0

struct site {
	uint64_t address;	/* the event happens just before this instruction runs */
	uint64_t trap_address;	/* where a uprobe costs least; it runs exactly as often */
	int32_t sp_offset;	/* entry SP = base + sp_offset at @address */
	int32_t trap_sp_offset; /* the same at @trap_address */
	uint16_t tail;		/* SITE_TAIL: index into the function's tail targets */
	uint16_t condition;	/* of a conditional jump: the event happens only if it is taken */
	uint8_t role;		/* enum site_role */
	uint8_t base;		/* enum site_base */
	uint8_t hindrance;	/* enum site_hindrance */
};

enum window_kind {
	WINDOW_SLED,  /* one instruction, then bytes that no thread can reach */
	WINDOW_CALL,  /* one call that the compiler made, such as to mcount */
	WINDOW_NOPS,  /* no-ops that the compiler left */
	WINDOW_PLAIN, /* ordinary instructions, found safe by decoding */
};

#define WINDOW_MAX 32
#define LENT_MAX 15

struct window {
	uint64_t address;
	/* Padding, or lent bytes, for the long jump when only a short one fits here; or 0. */
	uint64_t hop;
	uint8_t kind;	   /* enum window_kind */
	uint8_t code_size; /* bytes of whole instructions that move to the stub */
	uint8_t size;	   /* @code_size plus the unreachable bytes that may be overwritten */
	uint8_t lent; /* bytes of code, right after its jump, that hold the hops of other windows */
	uint8_t bytes[WINDOW_MAX]; /* @size bytes, as in the file */
};
