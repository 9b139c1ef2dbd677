/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The short spells in which probes that have stepped down are armed. Probes of like cost share a
 * window, so a rare function gets a long one and a hot one slows few others' measurements. One
 * window is open at a time, and the gap after it makes up for what it cost. Under the tracee's
 * lock.
 */
#pragma once

#include "session/budget/meter.h"

enum lane_kind {
	LANE_COUNTING, /* gives the estimates */
	LANE_TIMING,
	LANES,
};

/* Goes round its probes, the dearest first. */
struct lane {
	struct gauges round;
	size_t next;
	uint64_t round_start_ns, due_ns;
	double switch_ns; /* the daemon's work to open and close a window, for each probe */
};

struct windows {
	struct meter *meter;
	struct gauges stepped, references;
	struct lane lanes[LANES];
	unsigned int seed;

	/* The open one. */
	struct lane *open;
	struct gauges members;
	uint64_t opening_ns, opened_ns, closing_ns;
	uint64_t reference_at_opening;
	double spent_before_ns, quota_ns;
	uint64_t work_ns;
};

int windows_reserve(struct windows *windows, size_t count);
void windows_clear(struct windows *windows);

/* Close and open windows as they fall due. Returns when to call again, or UINT64_MAX. */
uint64_t windows_tend(struct windows *windows);

/* Close the open one, if there is one. */
void windows_close(struct windows *windows);

/* Serve those of @gauges that have stepped down. No window may be open. */
void windows_enlist(struct windows *windows, const struct gauges *gauges);

/* Forget all gauges, since they may go. */
void windows_reset(struct windows *windows);
