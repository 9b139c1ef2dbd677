/* SPDX-License-Identifier: GPL-2.0 */
/* Sees kernel functions return. All but xt_return_hook() run under the lock of the loads. */
#ifndef XTRACE_RETURNS_H
#define XTRACE_RETURNS_H

#include <linux/ptrace.h>

#include "probe.h"

/* A set's right to the pool. Its memory outlives the set, so a late return can consult it. */
struct xt_lease;

struct xt_lease *xt_lease_new(u32 set_id);

/* Once the set hooks no more returns. Afterwards, those still to come do not touch its probes. */
void xt_lease_free(struct xt_lease *lease);

/* False for the functions that the kernel's return trampoline itself calls. */
bool xt_return_is_safe(unsigned long function);

/* At a function's entry, under the guard; may change @regs. False if its return is not seen. */
bool xt_return_hook(const struct xt_lease *lease, const struct xt_probe *probe,
		    struct pt_regs *regs, u8 code, u8 context);

/* Give up the pool. Its handler can run until xt_handlers_sync(). */
void xt_returns_exit(void);

#endif
