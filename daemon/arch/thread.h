/* SPDX-License-Identifier: GPL-2.0 */
/* What lies at a thread pointer. @memory reads the process as /proc/PID/mem does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether @pointer leads to a thread control block that stubs can read. */
bool thread_block_is_usual(int memory, uint64_t pointer);

/* Find where, from @pointer, the C library keeps the id @tid of that thread. */
bool thread_block_find_tid(int memory, uint64_t pointer, uint32_t tid, int32_t *offset);

/* Find where glibc will keep it, if [@start, @end) is the code that sets up the first thread. */
bool thread_code_find_tid(int memory, uint64_t start, uint64_t end, int32_t *offset);
