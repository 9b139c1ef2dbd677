/* SPDX-License-Identifier: GPL-2.0 */
/* Holding a launched process when it loads a library, so that this is traced before it runs. */
#pragma once

#include "session/tracee.h"

/* Set the gate of the held @tracee, if its engine has gates. Knocks go to @socket. */
int gate_set(struct tracee *tracee, int socket, struct error *error);

/* Let through the thread that waits there, if any. False if one has given up waiting. */
bool gate_admit(const struct tracee *tracee);
