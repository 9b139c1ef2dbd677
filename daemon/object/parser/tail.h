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

/* List the retpolines: a direct jump to one is an indirect jump. Returns 0 or -ENOMEM. */
int tail_find_thunks(const struct binary *binary, struct extents *thunks);
