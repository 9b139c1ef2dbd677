/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sets that cover kernel code. Their probes change only under the lock of the loads, so that a
 * module's going can retire them whatever their clients are doing.
 */
#ifndef XTRACE_KERNEL_H
#define XTRACE_KERNEL_H

#include <linux/module.h>

#include "set.h"

/* These two take that lock. Without @pid, the set covers every call. */
struct xt_set *xt_kernel_set_new(u32 client_id, struct pid *pid);
void xt_kernel_set_free(struct xt_set *set);

/* Under it: whether a probe may go at @address in @module, or without one in the kernel proper. */
bool xt_kernel_owns(const struct module *module, unsigned long address);

/* Under it: turn off every client's probes in @module, or in its init code. They keep their counts.
 */
void xt_clients_retire(struct module *module, bool init_only);

#endif
