/* SPDX-License-Identifier: GPL-2.0 */
/* Other spellings of a function's name, from its label alone: demangling is the parser's job. */
#pragma once

#include "profile/snapshot.h"

/* A new string: the name without a clone's suffixes, a version or a Rust hash; or NULL. */
char *spelling_stem(const struct label *label);

/*
 * Set @picked[i] for each function that @pattern names, or else matches as a glob. Returns how
 * many there are, or -ENOMEM.
 */
long spelling_pick(const struct snapshot *snapshot, const char *pattern, bool *picked);
