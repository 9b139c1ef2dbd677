/* SPDX-License-Identifier: GPL-2.0 */
/* A function of an object file, with all that an engine needs to trace it. Only names change. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "arch/site.h"
#include "base/strings.h"

/* What made the function's entry site. */
enum function_origin {
	ORIGIN_NONE, /* nothing: it cannot be traced */
	ORIGIN_XRAY,
	ORIGIN_MCOUNT,
	ORIGIN_FENTRY,
	ORIGIN_PATCHABLE,
	ORIGIN_PLAIN,  /* no compiler: it was found by decoding */
	ORIGIN_FTRACE, /* the kernel's own site, in the kernel or a module */
};

#define ORIGIN_BIT(origin) (1U << (origin))
#define COMPILER_ORIGINS (ORIGIN_BIT(ORIGIN_PLAIN) - ORIGIN_BIT(ORIGIN_XRAY))

/* Where a tail jump goes: to an address of the same object, or to a symbol bound at run time. */
struct tail_target {
	uint64_t address;
	const char *import; /* NULL if @address holds */
};

struct isa;

struct function {
	const struct isa *isa; /* of its file, if it has windows */
	uint64_t address;
	uint64_t size;
	const char *name;	    /* demangled, for display */
	const char *const *symbols; /* every linker name of this address, the preferred one first */
	size_t n_symbols;
	const char *file; /* NULL without debug information */
	uint32_t line;
	enum function_origin origin;
	bool inlined;  /* it stands for inlined copies: each site is an entry, and none is timed */
	bool codeless; /* only a name, as of a function that was inlined everywhere */
	struct strings inlined_into; /* functions with inlined copies of it, which are not seen */

	/* Why it cannot be counted, or can be counted but not timed; NULL where it can. */
	const char *uncountable;
	const char *untimable;
	/* The same for the direct engine, which also needs a window at each site. */
	const char *direct_uncountable;
	const char *direct_untimable;

	const struct site *sites; /* the entry first; none if it is uncountable */
	size_t n_sites;
	const struct window *windows; /* they do not overlap, within or between functions */
	size_t n_windows;
	const struct tail_target *tails;
	size_t n_tails;
};
