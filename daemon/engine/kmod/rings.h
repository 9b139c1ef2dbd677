/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module's own rings, shared by all the kernel sets of a link. They exist while they have
 * clients. Every call takes the reader lock itself, and belongs to the control thread, except for
 * a flush on behalf of a client that has joined.
 */
#pragma once

#include "engine/kmod/link.h"
#include "engine/perf/merge.h"

/* One for each link. Zero it. */
struct kmod_rings {
	struct kmod_reading *reading; /* NULL without clients */
};

/*
 * Start to deliver the events of the set whose id @client has. Do this before any can be made. It
 * may send a request over @link.
 */
int kmod_rings_join(struct kmod_rings *rings, struct kmod_link *link, struct perf_client *client,
		    struct error *error);

/* Flush, then end the client's threads and forget it. Does nothing if it has not joined. */
void kmod_rings_leave(struct kmod_rings *rings, struct perf_client *client);

/* Deliver every event and loss that happened before this call, to every client. */
void kmod_rings_flush(struct kmod_rings *rings);

/* The memory of all the rings together. */
uint64_t kmod_rings_bytes(const struct kmod_rings *rings);
