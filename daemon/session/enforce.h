/* SPDX-License-Identifier: GPL-2.0 */
/* Bringing a tracing session that runs into line with the host's policy. */
#pragma once

#include "session/session.h"

/* Let go of the processes that are denied, as one may be since it has changed its group. */
void enforce_on_processes(struct session *session);

/* After a change of the policy: take away what is denied. Fails if the session has to stop. */
int enforce_policy(struct session *session, struct error *error);
