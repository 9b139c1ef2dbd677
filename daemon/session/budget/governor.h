/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Holds the probes of one tracee to a budget. It has a thread of its own, so that neither a busy
 * control thread nor a slow change in another process delays it. All but governor_free() is for the
 * control thread, under the tracee's lock.
 */
#pragma once

#include "session/budget/gauge.h"

struct governor;
struct tracee;

/* Running totals. */
struct spending {
	uint64_t cost_ns, residual_ns, cpu_ns;
	bool swamped; /* probes took most of some window, so its estimate is poor */
};

int governor_new(struct tracee *tracee, struct governor **governor, struct error *error);

/* Without the tracee's lock. */
void governor_free(struct governor *governor);

/* Close its window and settle its accounts, since the probes are about to change. */
void governor_halt(struct governor *governor);

/*
 * Govern @gauges from now on, with their limits and prices, under @budget_ppm of @session. Those
 * that it had before and no longer has lose their throttles. On -ENOMEM it has none.
 */
int governor_resume(struct governor *governor, const struct gauges *gauges, const void *session,
		    uint32_t budget_ppm);

struct spending governor_spending(const struct governor *governor);
