/* SPDX-License-Identifier: GPL-2.0 */
/* Decides, look by look, at what pace each probe of a tracee runs. Under the tracee's lock. */
#pragma once

#include "base/clock.h"
#include "session/budget/share.h"
#include "session/budget/usage.h"
#include "session/budget/windows.h"

#define SOONEST_LOOK_NS NS_PER_MS
#define PLAN_NS (500 * NS_PER_MS)

struct pacer {
	struct tracee *tracee;
	struct gauges gauges, scratch;
	struct meter meter;
	struct windows windows;
	struct claim claim;
	struct need need;
	struct usage usage;

	double credit_ns;
	double steady_at_look_ns;
	uint64_t born_ns, looked_ns, planned_ns, alarmed_ns;

	double look_cost_ns;	 /* the caller's to measure */
	uint64_t look_period_ns; /* of the target's time */
	uint64_t next_look_ns;	 /* one that cannot wait for that, or UINT64_MAX */
};

/* It must not move afterwards. */
void pacer_init(struct pacer *pacer, struct tracee *tracee);
void pacer_clear(struct pacer *pacer);

/* Read every counter, and change paces if the credit is spent or a plan is due. */
void pacer_look(struct pacer *pacer);

/* As in governor.h. */
void pacer_halt(struct pacer *pacer);
int pacer_resume(struct pacer *pacer, const struct gauges *gauges, const void *session,
		 uint32_t budget_ppm);
