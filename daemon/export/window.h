/* SPDX-License-Identifier: GPL-2.0 */
/* The pprof profile of a span of time, over several tracing sessions. */
#pragma once

#include "base/error.h"
#include "export/ledger.h"

struct window {
	struct snapshots before, after; /* with trees */
	uint64_t started_ns;		/* CLOCK_REALTIME */
	uint64_t duration_ns;
};

/* Give a memfd with the gzipped profile, which has no sample if nothing was called. */
int window_write(const struct window *window, int *fd, struct error *error);
