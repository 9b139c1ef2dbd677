/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One process, from an attach until it exits or calls exec. One engine owns it, and the tracing
 * sessions that watch it share its probes and its events.
 */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "engine/engine.h"
#include "profile/profile.h"

struct shared_probe {
	struct probe probe;
	uint32_t users[PROBE_TIME + 1]; /* how many watches want each level */
};

/* A mapped file. */
struct loaded {
	struct mapping text;
	struct image *image; /* NULL if it cannot be read */
	struct error *error; /* why not */
	struct map probes;   /* struct shared_probe, by struct function */
	bool gone;
};

/* A watch's end of the events. */
struct listener {
	struct feed *feed; /* NULL if it only counts */
	LIST_ENTRY(listener) link;
};

LIST_HEAD(tracees, tracee);

struct tracee {
	const struct tracees *peers; /* every tracee, this one included */
	LIST_ENTRY(tracee) link;
	struct process *process;
	int memory;
	struct attachment *attachment;
	struct sink sink;
	ARRAY(struct loaded *) files;	 /* in the order found; those that are gone stay */
	LIST_HEAD(, listener) listeners; /* changed under the reader lock */
};

/* With @held, as in struct process. */
int tracee_new(pid_t pid, pid_t held, const struct engine *engine, struct tracee **tracee,
	       struct error *error);
void tracee_free(struct tracee *tracee);
DEFINE_CLEANUP(struct tracee *, tracee_free)

/* Whether it has exited or called exec. */
bool tracee_has_ended(const struct tracee *tracee);

/* Bring the list of files up to date. */
int tracee_scan(struct tracee *tracee, struct error *error);

/* The image of the program itself, or NULL. */
const struct image *tracee_program(const struct tracee *tracee);

/* Every trait that one of its images has. */
uint32_t tracee_traits(const struct tracee *tracee);

/* The same without the C and C++ libraries, which define every function that tells of a trait. */
uint32_t tracee_own_traits(const struct tracee *tracee);

/* The probe of @function, made if need be; NULL without memory. */
struct shared_probe *loaded_probe(struct loaded *file, const struct function *function);

/* Move one user of @shared from one level to another, and work out what is wanted now. */
void shared_probe_move(struct shared_probe *shared, enum probe_level from, enum probe_level to);
