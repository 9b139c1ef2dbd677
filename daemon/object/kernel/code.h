/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of the kernel proper or of one load of a module: the inside of such an object. */
#pragma once

#include "object/kernel.h"
#include "object/kernel/sources.h"
#include "object/nearest.h"

struct kernel_code;

/* @module is NULL for the kernel proper. Takes a reference to @table. NULL without memory. */
struct kernel_code *kernel_code_new(struct ksym_table *table, const struct loaded_module *module,
				    const struct xtrace_sled *sleds, size_t n_sleds);
void kernel_code_free(struct kernel_code *code);

/* These do the work of their namesakes in object.h. Those that can fail return -ENOMEM. */
const struct object_info *kernel_code_info(const struct kernel_code *code);
uint64_t kernel_code_place(const struct kernel_code *code, uint64_t address);
int kernel_code_select(struct kernel_code *code, const struct selector *selector,
		       struct selection *selection, bool *matched);
int kernel_code_suggest(const struct kernel_code *code, const char *pattern,
			struct nearest *nearest);

/* Takes @code, even if it fails, which is for want of memory and returns NULL. */
struct object *object_from_kernel_code(struct kernel_code *code);
