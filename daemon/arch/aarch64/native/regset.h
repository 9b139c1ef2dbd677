/* SPDX-License-Identifier: GPL-2.0 */
/* The register sets of a thread in a ptrace stop. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The kind of indirect branch that has just been taken, which the next instruction must admit. */
#define PSTATE_BTYPE (UINT64_C(3) << 10)

/* Returns how many bytes it has read. */
ssize_t regset_get(pid_t tid, unsigned int regset, void *data, size_t size);
int regset_set(pid_t tid, unsigned int regset, const void *data, size_t size);
