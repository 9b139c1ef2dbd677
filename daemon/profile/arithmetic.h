/* SPDX-License-Identifier: GPL-2.0 */
/* Sums and differences of snapshots, for intervals and windows of time. */
#pragma once

#include "profile/snapshot.h"

/*
 * What happened between two snapshots of one tracing session, with only the functions and nodes
 * that have something to show. A NULL @before stands for the session's start. The extremes are
 * exact where they can be told, and otherwise come from the histogram. Returns 0 or -ENOMEM.
 */
int snapshot_since(const struct snapshot *now, const struct snapshot *before,
		   struct snapshot **interval);

/*
 * Add @part to @sum, which starts as a zeroed snapshot. Functions match by their identity, and
 * nodes by their path. Returns 0 or -ENOMEM.
 */
int snapshot_merge(struct snapshot *sum, const struct snapshot *part);

/* The same for many parts, at a cost that depends on the parts alone. */
struct summation;

/* @sum must outlive it, and is fit for use only after summation_finish(). NULL without memory. */
struct summation *summation_new(struct snapshot *sum);
void summation_free(struct summation *summation);
DEFINE_CLEANUP(struct summation *, summation_free)

/* The description is that of the last part. Returns 0 or -ENOMEM. */
int summation_add(struct summation *summation, const struct snapshot *part);
void summation_finish(struct summation *summation);
