/* SPDX-License-Identifier: GPL-2.0 */
/* polkit's agent for terminals, which asks for a password if the desktop has no agent of its own.
 */
#pragma once

#include <sys/types.h>

/* Returns once it is ready; 0 without a terminal or without the program. */
pid_t agent_start(void);
void agent_stop(pid_t agent);
