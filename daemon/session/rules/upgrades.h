/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping a rule's session on its programs and files while they come and are replaced. */
#pragma once

#include "session/session.h"

/* Look at what the targets' paths lead to now. */
void upgrades_follow(struct session *session);

/* Let go of the replaced files that no process maps any more. */
void upgrades_retire(struct session *session);

/* How many rows the session has, and how many of them repeat the name of another. */
size_t upgrades_count_rows(const struct session *session);
size_t upgrades_count_repeats(const struct session *session);
