/* SPDX-License-Identifier: GPL-2.0 */
/* Measures the bpf engine's traps in the daemon itself. For the control thread. */
#pragma once

#include "engine/bpf/program.h"
#include "engine/trap_price.h"

typedef int (*identify_fn)(const struct process *process, struct trap_client *client);

/* The first call measures, and leaves its uprobes closing in the background. */
const struct trap_costs *bpf_costs(struct program *program, identify_fn identify);

/* Wait for that, before the program goes. */
void bpf_calibration_end(void);
