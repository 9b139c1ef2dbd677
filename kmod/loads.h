/* SPDX-License-Identifier: GPL-2.0 */
/* The loads of other modules. Lock order: the lock of the loads, then a client's. */
#ifndef XTRACE_LOADS_H
#define XTRACE_LOADS_H

#include <linux/module.h>

struct xt_map;

/* While it is held no module goes, and none frees its init code. */
void xt_loads_lock(void);
void xt_loads_unlock(void);

/* Under that lock. NULL if the load has gone, or never was. */
struct module *xt_load_module(u32 id);

/*
 * Under that lock: the load of the module @name, which gets its id now if it came before xtrace.ko.
 * Returns 0, -ENOENT or -ENOMEM.
 */
int xt_load_find(const char *name, u32 *id);

/* Under that lock: the map of a module that has an id. NULL without memory. */
const struct xt_map *xt_load_map(const struct module *module);

int xt_loads_init(void);
void xt_loads_exit(void);

#endif
