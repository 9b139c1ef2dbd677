// SPDX-License-Identifier: GPL-2.0
#include "engine/bpf/calibrate.h"

#include "engine/bpf/batch.h"

/* A record in a lane, with its clock reading, against an emulated trap. */
#define EVENT_PART 0.1

/* The specimens share a counter, which only counts. It has no rings, so no event may be sent. */
static struct {
	struct specimens *specimens;
	struct batches batches;
	uint32_t client, counter;
} trial;

static bool arm_specimens(struct program *program, identify_fn identify)
{
	struct rising rising[SPECIMENS];

	if (specimens_new(&trial.specimens) < 0)
		return false;
	batches_init(&trial.batches, program, trial.specimens->process);
	trial.client = slots_take(&program->client_slots);
	trial.counter = slots_take(&program->counter_slots);
	if (!trial.client || !trial.counter ||
	    identify(trial.specimens->process, &program->clients[trial.client]) < 0)
		return false;
	program->counters[trial.counter] =
		(struct trap_counter){ .client = (uint16_t)trial.client, .mode = TRAP_COUNTING };
	for (size_t i = 0; i < SPECIMENS; i++) {
		struct probe *probe = &trial.specimens->probes[i];

		rising[i] = (struct rising){ probe, trial.counter, PROBE_OFF, probe->wanted };
	}
	/* Where return probes are refused, their price is of no use. */
	return batches_add(&trial.batches, PART_COUNT, rising, SPECIMENS) == 0 &&
	       batches_add(&trial.batches, PART_RETURN, rising, SPECIMENS) == 0;
}

const struct trap_costs *bpf_costs(struct program *program, identify_fn identify)
{
	static struct trap_costs costs;
	static bool known;

	if (known)
		return &costs;
	costs = trap_costs_measure(arm_specimens(program, identify), EVENT_PART);
	known = true;
	if (trial.counter) {
		program->counters[trial.counter].mode = 0;
		batches_prune_hastily(&trial.batches, 0, UINT32_MAX);
	}
	return &costs;
}

void bpf_calibration_end(void)
{
	if (!trial.specimens)
		return;
	batches_reap(&trial.batches, 0);
	if (trial.client)
		slots_give(&trial.batches.program->client_slots, trial.client);
	if (trial.counter)
		slots_give(&trial.batches.program->counter_slots, trial.counter);
	specimens_free(TAKE_PTR(trial.specimens));
}
