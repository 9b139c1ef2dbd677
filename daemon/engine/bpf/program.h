/* SPDX-License-Identifier: GPL-2.0 */
/* The loaded BPF program and its tables, shared by all attachments. */
#pragma once

#include "base/array.h"
#include "engine/bpf/abi.h"
#include "engine/perf/rings.h"

/* Hands out the indexes of a table. */
struct slots {
	uint32_t limit;
	uint32_t last; /* the highest ever handed out */
	ARRAY(uint32_t) spare;
};

/* For any thread. Returns 0 if there is none left. */
uint32_t slots_take(struct slots *slots);
void slots_give(struct slots *slots, uint32_t index);

struct program {
	struct probe_bpf *skeleton;
	unsigned int references;
	int on_link; /* -1 where the kernel has no sound multi-uprobe links */
	int on_event, on_event_return, on_event_anywhere;
	int places;

	struct trap_client *clients;
	struct trap_counter *counters;
	struct trap_action *actions;
	struct slots client_slots, counter_slots, action_slots;

	struct perf_rings rings;
	struct trap_lane *lanes;
	struct perf_ring lane_rings[TRAP_LANES_MAX];
	struct tracefs *tracefs; /* NULL until it is needed */
	_Atomic uint32_t last_batch;
};

/* For the control thread. Load the program, or take another reference to it. */
int program_get(struct program **result, struct error *error);
void program_put(struct program *program);
DEFINE_CLEANUP(struct program *, program_put)

/* Whether it knows where the kernel keeps the state of return probes. False without BTF. */
bool program_knows_layout(const struct program *program);
