/* SPDX-License-Identifier: GPL-2.0 */
/* Hands the sessions' snapshots to history: at each round multiple of the interval, and at their
 * end. */
#pragma once

#include "session/scout.h"
#include "store/history.h"

/* Zeroed but for @scout, it keeps nothing. It belongs to the control thread. */
struct chronicle {
	struct scout *scout;
	struct history *history;
	struct history_settings settings;
	sd_event_source *timer;
};

/* Only the first call's @directory counts. */
int chronicle_configure(struct chronicle *chronicle, const char *directory,
			const struct history_settings *settings, struct error *error);

/* Once for each session: when it has just finished, or is about to be freed while active. */
void chronicle_end(struct chronicle *chronicle, const struct session *session);

/* Waits until all is written. */
void chronicle_clear(struct chronicle *chronicle);
