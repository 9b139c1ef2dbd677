/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The running kernel and its modules, as objects. Their functions bear run-time addresses, and have
 * no windows. One of ORIGIN_FTRACE has its entry site alone, and is timed by a return probe.
 */
#pragma once

#include "object/object.h"

#define KERNEL_OBJECT_NAME "[kernel]" /* a module's is its name in brackets */
#define MODULE_NAME_SIZE 64

struct xtrace_sled;

/* The kernel proper. */
int object_open_kernel(struct object **object, struct error *error);

/*
 * The module @name as it is loaded now, which may be before its init has run. @sleds is its XRay
 * map. -ENOENT if it is not loaded.
 */
int object_open_module(const char *name, const struct xtrace_sled *sleds, size_t n_sleds,
		       struct object **object, struct error *error);

/* Append the names of the modules that are loaded or loading. Returns 0 or a negative errno. */
int kernel_list_modules(struct strings *names);

/*
 * Do now the slow part of opening the next module that is loading, so that it need not wait for it.
 * That holds a descriptor until then, or until kernel_expect_no_load(). Both only affect speed.
 */
void kernel_expect_load(void);
void kernel_expect_no_load(void);
