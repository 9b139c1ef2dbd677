/* SPDX-License-Identifier: GPL-2.0 */
/* One tracing session's probes in one process. */
#pragma once

#include "session/results.h"
#include "session/spec.h"
#include "session/tracee.h"

/* The session's use of one probe. */
struct hold {
	struct shared_probe *shared;
	enum probe_level level;
	uint32_t row;
	uint64_t baseline; /* the probe's total of calls when the hold began */
};

struct watch {
	struct listener listener;
	struct tracee *tracee;
	struct spec *spec;
	struct results *results;
	ARRAY(struct target *) targets; /* those of the session that cover this process */
	ARRAY(struct hold) holds;
	size_t covered; /* how many of the tracee's files it has been through */
};

struct watch *watch_new(struct tracee *tracee, struct spec *spec, struct results *results);

/*
 * Probe what the targets pick in the files that are new to the watch. With @late, their code may
 * have run already, so their rows are not exact. After a failure, watch_release() still undoes it.
 */
int watch_cover(struct watch *watch, bool late, struct error *error);

/* Add the calls counted so far to the rows of @snapshot. */
int watch_add_calls(const struct watch *watch, struct snapshot *snapshot);

/* Let go of the probes, and move their counts to the results. After a failure, it still has them.
 */
int watch_release(struct watch *watch, struct error *error);

void watch_free(struct watch *watch);
