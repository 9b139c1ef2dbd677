/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One perf ring per CPU, shared by all the attachments of a trap engine. The rings exist while
 * they have clients. Every call takes the reader lock itself, and belongs to the control thread,
 * except for a flush on behalf of a client that has joined.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "engine/perf/merge.h"

/* An engine keeps one for good, and fills in the first part before a client joins. */
struct perf_rings {
	/* Only the type and config are needed. The time comes from perf itself. */
	struct perf_event_attr attr;
	perf_decode_fn decode;
	/* Optional: @decode gives the thread, in the daemon's pid namespace, so perf need not. */
	bool thread_in_raw;
	/* Optional: the ring of @cpu is now @fd, or is gone if that is -1. On either thread. */
	int (*publish)(int cpu, int fd);
	/* Optional: lossless rings that the engine fills by itself, with samples like perf's. */
	const struct perf_ring *lanes;
	size_t n_lanes;

	struct perf_session *session; /* NULL without clients */
};

/* Start to deliver the records that bear @client's id. Do this before any can be made. */
int perf_rings_join(struct perf_rings *rings, struct perf_client *client, struct error *error);

/* Flush, then end the client's threads and forget it. Does nothing if it has not joined. */
void perf_rings_leave(struct perf_rings *rings, struct perf_client *client);

/* Deliver every event and loss that happened before this call, to every client. */
void perf_rings_flush(struct perf_rings *rings);

/* The memory of all the rings together. */
uint64_t perf_rings_bytes(const struct perf_rings *rings);
