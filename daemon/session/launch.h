/* SPDX-License-Identifier: GPL-2.0 */
/* A session that traces a command, and all that it starts, from the first instruction. */
#pragma once

#include "session/session.h"

/* Sets session->launch. */
int launch_start(struct session *session, struct error *error);

/* Stop following, and clear session->launch. Fails if nothing was ever traced, with the reason. */
int launch_finish(struct session *session, struct error *error);
