/* SPDX-License-Identifier: GPL-2.0 */
/* Per-interval profiles in SQLite, under the state directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "profile/snapshot.h"

struct history_settings {
	bool enabled;
	uint64_t interval_ns;
	uint64_t max_age_ns;
	uint64_t max_bytes;
};

/* A history and the thread that keeps it. No call but history_free() waits for the disk. */
struct history;

/* The file is opened, or made, once settings enable it or it is read. */
int history_new(const char *directory, struct history **history, struct error *error);

/* Writes what is left, and cancels the reads. */
void history_free(struct history *history);

/* All that follows takes effect in the order of the calls. */
void history_configure(struct history *history, const struct history_settings *settings);

/* Keep what has happened since the session's previous @snapshot, which this takes. */
void history_add(struct history *history, struct snapshot *snapshot);

/* Try again what could not be written, roll up, and obey the caps. */
void history_tidy(struct history *history);

/* Whether snapshots of active sessions still wait. Later ones lose nothing by being left out. */
bool history_is_behind(struct history *history);

struct history_range {
	uint64_t since_ns, until_ns; /* CLOCK_REALTIME */
	bool strict_end;	     /* leave out an interval that goes on past @until_ns */
};

struct history_read {
	const char *name; /* empty for the session that was written last */
	struct history_range range;
	struct snapshot *live; /* of the active session of that name, or NULL; it is taken */
	/* If set, it sees the sum on the history's thread, and can refuse to have it given out. */
	int (*vet)(void *context, const struct snapshot *sum, struct error *error);
	/* Called once, on any thread, with a recording in @fd if @result is 0. */
	void (*done)(void *context, int result, int fd, const struct error *error);
	void *context;
};

void history_read(struct history *history, const struct history_read *read);

struct history_status {
	bool enabled;
	uint64_t bytes;
	char problem[sizeof(struct error) + 8]; /* why nothing is written, or empty */
};

struct history_status history_status(struct history *history);
