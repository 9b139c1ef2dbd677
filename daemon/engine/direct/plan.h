/* SPDX-License-Identifier: GPL-2.0 */
/* From a probe to its patches, reusing the stubs that the process already holds. */
#pragma once

#include "engine/direct/patch.h"
#include "engine/direct/setup.h"

struct planner {
	struct residence *residence;
	const struct probe *gate; /* the probe that makes threads wait instead of counting them */
	struct text text;	  /* the process's code and stubs */
	struct map
		stubs; /* the journal's latest record of each window and level, as a struct old */
	struct old *olds;
	/* Of what planner_demand() has seen: */
	struct crowd crowd; /* the landings */
	ARRAY(struct demand) demands;
};

int planner_init(struct planner *planner, struct residence *residence);
void planner_clear(struct planner *planner);
#define planner_clearp planner_clear

/* Why @function cannot be brought to @level while threads run through it, or NULL. */
const char *plan_running_objection(const struct function *function, enum probe_level level);

/* Why the code of @probe cannot be patched, or NULL. */
const char *planner_check(struct planner *planner, const struct probe *probe);

/* Those of the wanted captures of @probe that its stubs can send. */
uint8_t planner_captures(const struct planner *planner, const struct probe *probe);

/* Note the room that @probe needs for new stubs at its wanted level. */
int planner_demand(struct planner *planner, const struct probe *probe);

/*
 * The patches of @probe at its wanted level, with new stubs queued in their island. -EINVAL if the
 * code cannot be moved, -ERANGE if no island is within its reach. Old stubs are ready once the
 * planner's text has been flushed.
 */
int planner_build(struct planner *planner, const struct probe *probe, struct patches **patches);
