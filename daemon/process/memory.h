/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A process's memory. The descriptor is tied to one address space: once the process has exited or
 * called exec, every access fails with -ESRCH.
 */
#pragma once

#include "process/process.h"

/* Returns a descriptor or a negative errno. */
int memory_open(const struct process *process, struct error *error);

/* A descriptor that serves only memory_is_gone(), and that Yama does not withhold. */
int memory_open_witness(const struct process *process, struct error *error);

/* A new descriptor that reads at least its mapped files, or a negative errno. */
int memory_open_reader(const struct process *process);

int memory_read(int memory, uint64_t address, void *data, size_t size);

/* Also writes to private read-only mappings, which gives the process a copy of the page. */
int memory_write(int memory, uint64_t address, const void *data, size_t size);

bool memory_is_gone(int memory);
