/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the active sessions of new processes and libraries: by notices, or else by polling. */
#pragma once

#include "session/session.h"

struct sessions {
	struct session **items;
	size_t count;
	size_t capacity;
};

/* The first two fields are the owner's to set, and the rest starts as zero. */
struct scout {
	struct roster *roster;
	const struct sessions *sessions;

	struct notices *notices; /* NULL while it polls or rests */
	sd_event_source *tick;	 /* NULL while it rests */
	sd_event_source *settle;
	struct map due; /* the pids to visit when @settle fires */
	unsigned int ticks;
	bool lost;
};

/* Be on the look-out for @session, which is about to start. */
int scout_serve(struct scout *scout, struct session *session, struct error *error);

/* Take in the notices that are waiting. */
void scout_listen(struct scout *scout);

/* Account for all that has happened so far, so that results can be read. */
void scout_catch_up(struct scout *scout);

/* Give back all that it holds, unless a session needs it. */
void scout_rest(struct scout *scout);
