/* SPDX-License-Identifier: GPL-2.0 */
/* The XRay map of a module. */
#ifndef XTRACE_MAP_H
#define XTRACE_MAP_H

#include <linux/module.h>

#include <xtrace/netlink.h>

struct xt_map {
	unsigned int count;
	struct xtrace_sled sleds[]; /* by address */
};

/* Under the lock of the loads, and before any sled is probed. NULL without memory; kvfree() it. */
struct xt_map *xt_map_read(const struct module *module);

/* Whether the map lists @address, and the code there was a sled when the map was read. */
bool xt_map_has_sled(const struct xt_map *map, u64 address);

#endif
