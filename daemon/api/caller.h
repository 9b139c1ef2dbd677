/* SPDX-License-Identifier: GPL-2.0 */
/* Who sent a call. */
#pragma once

#include <systemd/sd-bus.h>

#include "base/error.h"

#define NO_LOGIN ((uid_t)-1)

/* Only the uid decides anything. The rest is for the audit, and may be missing. */
struct caller {
	uid_t uid;
	uid_t login_uid; /* who logged in, which sudo does not change */
	pid_t pid;
	char command[64];
};

int caller_identify(sd_bus_message *message, struct caller *caller, struct error *error);

/* For when the system bus has gone: the next one gives the same unique names to other users. */
void caller_forget_senders(void);
