/* SPDX-License-Identifier: GPL-2.0 */
/* Shorter forms of long C++ and Rust names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Put "~" for what stands between <> and (), from the innermost, until @name has at most @width
 * bytes or nothing is left to fold. Returns whether it changed.
 */
bool abbreviate(char *name, size_t width);

/* The end of @brief, a name folded in full, without its result type and its scopes. */
const char *abbreviate_unscoped(const char *brief);
