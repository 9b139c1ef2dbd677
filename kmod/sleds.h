/* SPDX-License-Identifier: GPL-2.0 */
/* Observes a function of a module through kprobes on its XRay sleds. */
#ifndef XTRACE_SLEDS_H
#define XTRACE_SLEDS_H

#include <linux/module.h>

#include "uprobe.h"

/*
 * Under the lock of the loads. Registers nothing yet. The offsets of @sites are addresses, the
 * entry's first; -EINVAL unless each is a sled in the map of @module. The hooks must be freed
 * before the code is.
 */
struct xt_hooks *xt_sled_hooks_new(struct module *module, const struct xt_site *sites,
				   unsigned int n_sites);

/* Unregisters all that these hooks have trimmed, and waits for its handlers. */
void xt_sleds_sync(void);

#endif
