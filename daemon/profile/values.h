/* SPDX-License-Identifier: GPL-2.0 */
/* The most frequent values of captured arguments and results. */
#pragma once

#include "base/map.h"
#include "engine/event.h"
#include "profile/snapshot.h"

/* How many values a function's argument or result keeps; past so many of those, fewer. */
#define VALUES_MAX 64U
#define VALUE_TABLES_MAX 4096U
#define VALUES_PAST_CAP 4U

/* Signal handlers can nest between the two halves of a value. */
#define HALVES_MAX 4U

/* A thread's upper halves that wait for their EVENT_VALUE, the latest last. */
struct halves {
	uint32_t count;
	struct half {
		uint32_t number, depth, bits;
		/* When its call began. A signal handler that never returns leaves a half behind. */
		uint64_t call_ns;
	} items[HALVES_MAX];
};

struct profile;
struct thread;

/* Takes EVENT_VALUE_HIGH or EVENT_VALUE of a bound probe, and ignores other codes. */
void values_event(struct thread *thread, uint64_t word);

void values_sort(struct snapshot_function *function);

/* Returns 0 or -ENOMEM. */
int values_fill(const struct profile *profile, struct snapshot *snapshot);
void values_clear(struct profile *profile);
