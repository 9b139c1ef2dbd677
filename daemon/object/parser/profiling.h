/* SPDX-License-Identifier: GPL-2.0 */
/* Where a file calls mcount or __fentry__, or has a no-op on record in place of such a call. */
#pragma once

#include "object/parser/records.h"

/* The ORIGIN_BIT() of each of the two that it uses. A file that only defines them uses neither. */
uint32_t profiling_origins(const struct binary *binary);

/*
 * List the places by address. They are found without decoding, so one may lie inside another
 * instruction. Needs the relocations. Returns 0 or -ENOMEM.
 */
int profiling_find(const struct binary *binary, struct addresses *places);
