/* SPDX-License-Identifier: GPL-2.0 */
/* Sites found by decoding: for code without instrumentation, and for what instrumentation lacks. */
#pragma once

#include "object/parser/finder.h"

struct plain;

/* Add to @extents what the unwind tables list. These return 0 or -ENOMEM. */
int plain_open(struct binary *binary, struct plain **opened, struct extents *extents);

/* Take the cold parts of functions out of @catalog. It may decode, so select first. */
int plain_drop_parts(struct plain *plain, struct catalog *catalog);

/* Add what @plan lacks, or an obstacle. The result does not depend on other functions' plans. */
int plain_complete(struct plain *plain, const struct candidate *candidate, struct plan *plan);
