/* SPDX-License-Identifier: GPL-2.0 */
/* Where a jump out of a function leads. */
#pragma once

#include "arch/sled.h"
#include "object/parser/finder.h"

/*
 * Give @site the role, condition and target of @jump, which is added to the tails of @plan. Needs
 * the relocations of @binary, and its @thunks. Returns 0 or -ENOMEM.
 */
int tail_resolve(const struct binary *binary, const struct extents *thunks, const struct jump *jump,
		 struct plan *plan, struct site *site);

/* Make @jump, of the site at @address in @function, a JUMP_SLOT if the code before it says so. */
void tail_trace(const struct binary *binary, struct extent function, uint64_t address,
		struct jump *jump);

/* Where a branch to @target ends up, after any veneers. @thunks may be NULL. */
uint64_t tail_skip_veneers(const struct binary *binary, const struct extents *thunks,
			   uint64_t target);

/* List the retpolines and the named veneers, which a jump only passes. Returns 0 or -ENOMEM. */
int tail_find_thunks(const struct binary *binary, struct extents *thunks);
