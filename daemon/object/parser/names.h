/* SPDX-License-Identifier: GPL-2.0 */
/* Linker names, and the other ways to spell them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The length of @symbol without its version and the suffixes of a compiler's clone. */
size_t name_stem_length(const char *symbol);

/* Whether @symbol names the rarely run part of another function. */
bool name_is_cold(const char *symbol);

/* A new string, or NULL if @symbol is not a C++ or Rust name. */
char *name_demangle(const char *symbol, bool parameters);

/* A new string: @symbol demangled if it can be, with its suffixes. NULL without memory. */
char *name_display(const char *symbol);
