/* SPDX-License-Identifier: GPL-2.0 */
/* Whether the processes of a tracing session keep crashing soon after they get probes. */
#pragma once

#include "base/array.h"
#include "process/death.h"

#define CRASHES_LIMIT 3
#define CRASHES_SOON_S 60
#define CRASHES_MEMORY_S 900

struct patient;

/* A zeroed one has seen nothing. */
struct crashes {
	ARRAY(struct patient) patients;	    /* the processes that got probes a short while ago */
	struct crash latest[CRASHES_LIMIT]; /* the newest first */
	bool in_doubt;			    /* a patient has died, and nothing could tell how */
};

/* @process has just got its first probes. It may be dead already. */
void crashes_admit(struct crashes *crashes, const struct process *process);

/* Take in a crash of any process on the host. */
void crashes_hear(struct crashes *crashes, const struct crash *crash);

/* Look at the patients, and return whether too many have crashed. */
bool crashes_review(struct crashes *crashes);

void crashes_clear(struct crashes *crashes);
