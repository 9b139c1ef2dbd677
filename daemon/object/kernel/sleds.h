/* SPDX-License-Identifier: GPL-2.0 */
/* The sites of a loaded module's functions, from the XRay map that xtrace.ko reports. */
#pragma once

#include "base/array.h"
#include "object/function.h"

struct xtrace_sled;

struct sled_function {
	uint64_t address;
	const char *untimable;	  /* a constant; NULL if it can be timed */
	ARRAY(struct site) sites; /* the entry first */
	ARRAY(struct tail_target) tails;
};

/* By address. Only functions with an intact entry sled are listed. */
struct sled_functions {
	struct sled_function *items;
	size_t count;
	size_t capacity;
};

/* Returns 0 or -ENOMEM. Release @functions, which starts zeroed, after a failure too. */
int sled_functions_read(struct sled_functions *functions, const struct xtrace_sled *sleds,
			size_t n_sleds);
void sled_functions_release(struct sled_functions *functions);

/*
 * If there are sleds at the address of @function, make it one of ORIGIN_XRAY and return true. They
 * replace any ftrace site, so that it gets one probe. It borrows its sites from @functions.
 */
bool sled_functions_apply(const struct sled_functions *functions, struct function *function);
