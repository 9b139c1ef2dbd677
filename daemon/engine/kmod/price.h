/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Measures the kmod engine's probes on the daemon's own calls, once for each kind and over a link
 * of its own. For the control thread.
 */
#pragma once

#include "engine/trap_price.h"

const struct trap_costs *kmod_trap_costs(void);
struct price kmod_kernel_price(const struct probe *probe);
