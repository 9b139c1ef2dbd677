/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The thread that empties every ring, so that neither a slow attach nor a client costs timings.
 * Its lock guards the sources and all that lies behind their sinks.
 */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

struct source {
	/* Called under the lock. Returns the nanoseconds that the source can go unread. */
	uint64_t (*drain)(struct source *source);
	uint64_t due_ns;
	LIST_ENTRY(source) link;
};

void reader_lock(void);
void reader_unlock(void);

/* These take the lock. The thread starts with the first source, and sleeps while there is none. */
int reader_add(struct source *source);
void reader_remove(struct source *source);
