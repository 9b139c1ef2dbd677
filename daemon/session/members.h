/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping a session's watches in step with the processes of its scopes. */
#pragma once

#include "process/notices.h"
#include "session/session.h"

enum survey {
	SURVEY_MOVES,  /* the processes that have entered or left with no notice */
	SURVEY_CHORES, /* and those that have exited, or may have unloaded a library */
	SURVEY_ALL,
};

/* Attach to the processes that are there at the start. Their failures become notes. */
int members_start(struct session *session, struct error *error);

/* Account for what @notice tells of. Returns whether its process is now worth a visit. */
bool members_notice(struct session *session, const struct notice *notice);

/* Attach to process @pid, probe its new files or let go of it, as the scopes now have it. */
void members_visit(struct session *session, pid_t pid);

void members_survey(struct session *session, enum survey depth);

/* Whether the host lets @process be traced. If not, the session gets a note. */
bool members_allow(struct session *session, const struct process *process);

/* Notices are missing or not to be had, for @reason. */
void members_lose_sight(struct session *session, const char *reason);
