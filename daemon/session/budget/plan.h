/* SPDX-License-Identifier: GPL-2.0 */
/* Which probes step down, and how far. Costs are in cores. */
#pragma once

#include "session/budget/gauge.h"

/* How an allowance is spent. What these leave is for error. */
#define SHARE_UNSTEPPED 0.8 /* nothing steps down while all probes fit in this */
#define SHARE_STEADY 0.33   /* else this is for the probes that stay armed, */
#define SHARE_COUNTING 0.27 /* of which counting may take this much, */
#define SHARE_WINDOWS 0.33  /* and this is for windows */

struct terms {
	double allowance;
	double busy;	   /* the cores that the target keeps busy, or 1 if that is more */
	double reading_ns; /* what the daemon spends on the events of one call */
	/* Unless 0, the probes have overspent: by how much each kind has slowed their bursts. */
	double timing_slowdown, counting_slowdown;
	bool may_step_up;
};

/* What @gauges would cost with none stepped down. */
double plan_demand(const struct gauges *gauges, double reading_ns);

/* Set each gauge's next pace. @scratch must have room for all of them. */
void plan_paces(const struct gauges *gauges, const struct terms *terms, struct gauges *scratch);
