/* SPDX-License-Identifier: GPL-2.0 */
/* Reading and throttling the probes of one tracee, and adding up what they cost. Under its lock. */
#pragma once

#include "session/budget/gauge.h"

struct tracee;

struct meter {
	struct tracee *tracee;
	double allowance;  /* the cores that the probes may use */
	double reading_ns; /* what the daemon spends on the events of one call */
	double busy;	   /* the cores that the target keeps busy, or 1 if that is more */

	double steady_ns;	  /* spent by probes outside their windows */
	double windows_ns;	  /* spent inside them */
	double residual_ns;	  /* spent by sites that are off and cannot be removed */
	uint64_t reference_calls; /* see estimate.h */
	bool swamped;		  /* probes took most of some window, so its estimate is poor */

	/* Room for a call on all its gauges. */
	struct probe **probes;
	uint64_t *calls;
	size_t capacity;
};

int meter_reserve(struct meter *meter, size_t count);
void meter_clear(struct meter *meter);

/* Charge for the calls since each gauge's last reading, and leave their numbers in @calls. */
void meter_read(struct meter *meter, struct gauge *const *gauges, size_t count);

/* Start a gauge at the probe's present total, with nothing charged. */
void meter_start(struct meter *meter, struct gauge *const *gauges, size_t count);

/* Give those in a window the throttle @opened, and the others that of their pace. */
void meter_throttle(struct meter *meter, struct gauge *const *gauges, size_t count,
		    enum throttle opened);

/* Keep the feeds from hearing those whose events are throttled. */
void meter_mute(const struct meter *meter, struct gauge *const *gauges, size_t count);

/* Estimate the calls of @gauge's time off so far: by a window's rates, or by its usual one. */
void meter_observe(struct meter *meter, struct gauge *gauge, double rate, double reference_rate,
		   uint64_t reference_at_opening);
void meter_extrapolate(struct meter *meter, struct gauge *gauge);

/* The part of the target's time that probes took, if they cost @cost_ns in @span_ns. */
static inline double meter_load(const struct meter *meter, double cost_ns, uint64_t span_ns)
{
	return cost_ns / ((double)MAX(span_ns, 1) * meter->busy);
}
