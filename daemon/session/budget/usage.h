/* SPDX-License-Identifier: GPL-2.0 */
/* How much CPU time a tracee uses, which is what its budget is a share of. */
#pragma once

#include <stdint.h>
#include <time.h>

struct tracee;

enum usage_source {
	USAGE_UNKNOWN, /* a file in every process, or the kernel as one process calls it */
	USAGE_PROCESS,
	USAGE_KERNEL,
};

struct usage {
	enum usage_source source;
	clockid_t clock;
	uint64_t first_ns; /* the first reading */
	uint64_t total_ns; /* since then */
	uint64_t mark_total_ns, mark_ns;
	double cores;
};

void usage_init(struct usage *usage, const struct tracee *tracee);

/* Read it again, and return the cores that the tracee has lately kept busy. */
double usage_update(struct usage *usage, uint64_t now);

/* The clock of its process, or NULL. */
static inline const clockid_t *usage_clock(const struct usage *usage)
{
	return usage->source == USAGE_PROCESS ? &usage->clock : NULL;
}
