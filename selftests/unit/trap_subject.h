/* SPDX-License-Identifier: GPL-2.0 */
/* A running selftests/trap/target.c, attached to an engine, with a sink that checks its events. */
#pragma once

#include "base/map.h"
#include "engine/engine.h"

enum {
	OUTER,
	INNER,
	OTHER,
	JUMPER,
	RECURSE,
	FUNCTIONS
};

#define BIT(function) (1U << (function))
#define ROUND (BIT(OUTER) | BIT(INNER) | BIT(OTHER))
#define EVERY (BIT(FUNCTIONS) - 1)

/* Guarded by the reader lock. */
struct tally {
	uint64_t events, lost;
	uint64_t pairs[FUNCTIONS]; /* exits that met their entry */
	uint64_t tails;
	uint64_t faults; /* events out of order, or at odds with the open frames */
	uint64_t ended;
};

struct subject {
	const struct engine *engine;
	pid_t pid;
	FILE *commands, *answers;
	struct process *process;
	struct image *image;
	struct image file; /* for file-wide probes */
	struct attachment *attachment;
	struct probe probes[FUNCTIONS];
	struct sink sink;
	struct map threads;
	struct tally tally;
};

struct subject *subject_new(const struct engine *engine);

/* Trade the attachment, whose probes are off, for a file-wide one. */
void subject_widen(struct subject *subject);
void subject_free(struct subject *subject);

/* Give the target a command, and wait for its answer. */
long subject_ask(struct subject *subject, char command, long count);

/* Let the target exit, and check that it does so with status 0. */
void subject_finish(struct subject *subject);

/* Bring the functions in @mask to @level, which must succeed. */
void subject_arm(struct subject *subject, unsigned int mask, enum probe_level level);

uint64_t subject_calls(struct subject *subject, int function);

/* Flush, and return what the sink has seen. */
struct tally subject_tally(struct subject *subject);

/* The mask of functions whose code in @pid, the target or a fork of it, differs from the file's. */
unsigned int subject_patched(const struct subject *subject, pid_t pid);
