/* SPDX-License-Identifier: GPL-2.0 */
/* Everything in this folder runs only in the parser child, after confine(). */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Give up every privilege, and limit this process to parsing a file of @file_size bytes. */
int confine(uint64_t file_size, struct error *error);
