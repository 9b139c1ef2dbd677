/* SPDX-License-Identifier: GPL-2.0 */
/* What DWARF says of inlining. */
#pragma once

#include "object/parser/catalog.h"

/*
 * Fill in inlined_into for @selected. Unless @others is NULL, add to it, in no order, the other
 * functions that have inlined copies. Returns 0 or -ENOMEM.
 */
int inlines_find(struct binary *binary, struct catalog *selected, struct catalog *others);
