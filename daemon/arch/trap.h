/* SPDX-License-Identifier: GPL-2.0 */
/* Which instructions can carry a uprobe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No instruction is longer. */
#define TRAP_CODE_MAX 16

/* False if the kernel would refuse the instruction at @code, or would run it wrongly. */
bool trap_fits(const uint8_t *code, size_t size);

/* Whether @size bytes of a process's code are those of its file, but for uprobes. */
bool trap_code_is_original(const uint8_t *memory, const uint8_t *file, size_t size);
