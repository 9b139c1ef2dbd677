/* SPDX-License-Identifier: GPL-2.0 */
/* The uprobes of one attachment, in batches that the kernel attaches and detaches as a whole. */
#pragma once

#include <sys/queue.h>

#include "engine/bpf/program.h"
#include "engine/engine.h"

/* A probe's uprobes fall into parts, so that a change of level leaves its entry alone. */
enum part {
	PART_COUNT,  /* the addresses of its entry and loop sites */
	PART_TIME,   /* the other addresses */
	PART_RETURN, /* its return probe */
	PARTS,
};

struct batches {
	struct program *program;
	const struct process *process; /* NULL: every process */
	LIST_HEAD(, batch) list;
	bool lost_breakpoint; /* the kernel has removed one that was still needed */
};

/* A probe that is being raised. */
struct rising {
	struct probe *probe;
	uint32_t counter;
};

/*
 * Attach @part of those of @probes that have no refusal, which are all of one image. They stay
 * silent until their counters' modes are set. One that the kernel will not take gets a refusal.
 */
int batches_add(struct batches *batches, enum part part, const struct rising *probes, size_t count);

/* Remove the uprobes that their counters' modes no longer need, and disturb no other. */
int batches_prune(struct batches *batches);

/*
 * If the main thread has exited, replace the links that find the process through it. They would
 * lose their breakpoints with the next removal of a uprobe at the same place, for any process.
 */
void batches_outlive_leader(struct batches *batches);

/* Set @lost_breakpoint if a process without a main thread has the file's own code at a uprobe. */
void batches_check_breakpoints(struct batches *batches);
