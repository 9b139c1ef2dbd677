/* SPDX-License-Identifier: GPL-2.0 */
/* A site finder knows one way in which functions can be observed. */
#pragma once

#include "object/parser/catalog.h"
#include "object/protocol.h"

/* How one function can be traced. */
struct plan {
	enum function_origin origin;
	enum obstacle obstacle;
	bool inlined;		  /* as in struct function */
	ARRAY(struct site) sites; /* the entry first; none if it cannot be counted */
	ARRAY(struct window) windows;
	ARRAY(struct tail_target) tails;

	/*
	 * Set by a finder that gives only the entry site and its window. Decoding then adds the
	 * exits, tail jumps and loops, or an obstacle. It also adds the entry, if that is missing.
	 */
	bool incomplete;
	/* Code in this function that other plans patch, which added windows keep clear of. */
	struct extents reserved;
};

/* Leave @plan with nothing but the reason why the function cannot be counted. Returns 0. */
static inline int plan_refuse(struct plan *plan, enum obstacle obstacle)
{
	plan->origin = ORIGIN_NONE;
	plan->obstacle = obstacle;
	plan->sites.count = plan->windows.count = plan->tails.count = 0;
	return 0;
}

struct finder {
	/* Give the ORIGIN_BIT() of each kind of site found. Quick, as it runs for every file. */
	int (*detect)(const struct binary *binary, uint32_t *origins, struct error *error);

	/* Read the file's tables into a new @state, and add the functions that they name. */
	int (*open)(struct binary *binary, void **state, struct extents *extents,
		    struct error *error);

	/* Optional: add the functions that have sites only inside others. Returns 0 or -ENOMEM. */
	int (*add_inlined)(const void *state, struct catalog *catalog);

	/*
	 * Fill the empty @plan; left so, it is made by decoding. Runs only for selected functions,
	 * and must give the same plan whichever others are selected. Returns 0 or -ENOMEM.
	 */
	int (*plan)(const void *state, const struct candidate *candidate, struct plan *plan);
};

extern const struct finder xray_finder;
extern const struct finder mcount_finder;
extern const struct finder patchable_finder;
