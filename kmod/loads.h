/* SPDX-License-Identifier: GPL-2.0 */
/* The loads of other modules. Lock order: the lock of the loads, then a client's. */
#ifndef XTRACE_LOADS_H
#define XTRACE_LOADS_H

#include <linux/module.h>

/* While it is held no module goes, and none frees its init code. */
void xt_loads_lock(void);
void xt_loads_unlock(void);

/* Under that lock. NULL if the load has gone, or never was. */
struct module *xt_load_module(u32 id);

int xt_loads_init(void);
void xt_loads_exit(void);

#endif
