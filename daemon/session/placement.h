/* SPDX-License-Identifier: GPL-2.0 */
/* Putting each process of a session on an engine. */
#pragma once

#include "session/session.h"

/*
 * Find or make the tracee of @pid, and say why it has its engine. Fails if it has one that the
 * session cannot share. With @held, as in struct process.
 */
int placement_get(struct session *session, pid_t pid, pid_t held, struct tracee **tracee,
		  char reason[REASON_SIZE], struct error *error);

/* As watch_cover(). Until its first probe, a process may move to the session's fallback. */
int placement_cover(struct session *session, struct watch *watch, bool late, struct error *error);
