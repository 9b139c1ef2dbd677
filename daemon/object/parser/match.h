/* SPDX-License-Identifier: GPL-2.0 */
/* Choosing functions by name. Both return 0 or -ENOMEM. */
#pragma once

#include "object/nearest.h"
#include "object/parser/catalog.h"

/*
 * Cut @catalog down to what @selector picks, and set @matched[i] if pattern i matches anything. A
 * pattern is a glob only if no function of the file has it as its name.
 */
int match_select(struct catalog *catalog, const struct selector *selector, bool *matched);

/* Offer the names of @candidate to @nearest. */
int match_suggest(const struct candidate *candidate, const char *pattern, struct nearest *nearest);
