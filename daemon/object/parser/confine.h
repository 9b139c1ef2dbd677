/* SPDX-License-Identifier: GPL-2.0 */
/* What the parser gives up before it reads a byte. Both return 0 or a negative errno. */
#pragma once

#include <stdint.h>

/* Give up root and every capability, for good. */
int confine_server(void);

/* Limit time and memory, and forbid new files and processes. @file_size is that of all its files.
 */
int confine_child(uint64_t file_size);
