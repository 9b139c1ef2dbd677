/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Read a number and a unit, such as "250us" or "1.5 s". It is at least a nanosecond. */
int duration_parse(const char *text, uint64_t *ns, struct error *error);
