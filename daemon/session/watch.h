/* SPDX-License-Identifier: GPL-2.0 */
/* One tracing session's probes in one process. */
#pragma once

#include "session/results.h"
#include "session/spec.h"
#include "session/tracee.h"

/* The session's use of one probe. */
struct hold {
	struct shared_probe *shared;
	struct loaded *file;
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
	uint64_t covered; /* the serial of the last file that it has been through */
	uint32_t owner;	  /* its process in the profile, if the tracee has one */
	bool has_probed;
};

struct watch *watch_new(struct tracee *tracee, struct spec *spec, struct results *results);

/*
 * Let go of the files that are gone, and probe what the targets pick in the new ones. With @late,
 * their code may have run already, so their rows are not exact. After a failure, watch_release()
 * still undoes it.
 */
int watch_cover(struct watch *watch, bool late, struct error *error);

/* Calls to the functions that it holds may have been missed. */
void watch_doubt(const struct watch *watch);

bool watch_holds_libraries(const struct watch *watch);

/* Add the calls counted so far to the rows of @snapshot. */
int watch_add_calls(const struct watch *watch, struct snapshot *snapshot);

/* Let go of the probes, and move their counts to the results. After a failure, it still has them.
 */
int watch_release(struct watch *watch, struct error *error);

void watch_free(struct watch *watch);
