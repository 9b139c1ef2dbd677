/* SPDX-License-Identifier: GPL-2.0 */
/* Calling the daemon while a terminal shows what it is busy with. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-bus.h>

/* If set, it is asked often while an answer is late. False ends the call with -ECANCELED. */
struct waiter {
	bool (*goes_on)(void *context);
	void *context;
};

/*
 * As sd_bus_call() without a time limit. The line is erased before this returns. @sender is the
 * daemon's unique name, or NULL on a direct connection.
 */
int progress_call(sd_bus *bus, const char *sender, sd_bus_message *call,
		  const struct waiter *waiter, sd_bus_error *failure, sd_bus_message **reply);
