/* SPDX-License-Identifier: GPL-2.0 */
/* What the thread of a history holds: its file, and for each session what is not in it yet. */
#pragma once

#include "store/archive.h"

/* When a snapshot was taken. */
struct instant {
	uint64_t wall_ns, boot_ns;
};

struct account {
	struct snapshot *last;	    /* the next interval starts here; NULL once it has ended */
	struct snapshot *unwritten; /* an idle stretch, or all that the disk has refused; or NULL */
	struct instant until;	    /* of @unwritten */
};

struct ledger {
	struct archive archive;
	struct history_settings settings;
	ARRAY(struct account) accounts;
	bool has_clock;
	uint64_t clock_offset_ns; /* from CLOCK_BOOTTIME to the history's own clock */
	bool stopped;
	bool oversized; /* it is stopped only for an interval that has been given up */
	struct error why_stopped;
};

struct instant instant_now(void);

static inline bool interval_is_idle(const struct snapshot *interval)
{
	return !interval->functions.count && !interval->nodes.count && !interval->lost_events;
}

/* Takes @snapshot. */
void ledger_add(struct ledger *ledger, struct snapshot *snapshot, struct instant taken);

/* Returns whether there is more to do. */
bool ledger_tidy(struct ledger *ledger);

/* Writes what it can first. */
void ledger_clear(struct ledger *ledger);

/* What @snapshot adds to the previous one of its session, placed by the wall clock. */
int ledger_interval(const struct ledger *ledger, const struct snapshot *snapshot,
		    struct instant taken, struct snapshot **interval);

/*
 * Sum a range into a new recording. @pause is called between intervals. It may add to the ledger,
 * and returns false to cancel.
 */
int ledger_read(struct ledger *ledger, const struct history_read *read, struct instant taken,
		bool (*pause)(struct ledger *ledger), int *fd, struct error *error);
