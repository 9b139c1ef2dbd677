/* SPDX-License-Identifier: GPL-2.0 */
/* A flame graph as one SVG file, with zoom and search. */
#pragma once

#include "base/error.h"
#include "profile/snapshot.h"

struct flame_options {
	bool by_calls;	   /* widths are calls, not wall time */
	const char *title; /* NULL for the session's name */
	/*
	 * NULL, or for each node how much its own value (self_ns or calls) has grown since an
	 * earlier run. Frames that grew are red, and those that shrank are blue.
	 */
	const int64_t *changes;
};

/* Give a memfd that holds the picture, at offset 0. -ENODATA if there is nothing to draw. */
int flame_write(const struct snapshot *snapshot, const struct flame_options *options, int *fd,
		struct error *error);
