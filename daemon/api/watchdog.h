/* SPDX-License-Identifier: GPL-2.0 */
/* Feeds systemd's watchdog while the main, control and reader threads are all alive. */
#pragma once

#include "api/control.h"

struct watchdog;

/* Leaves *@watchdog alone if systemd has asked for none. */
int watchdog_new(sd_event *loop, struct control *control, struct watchdog **watchdog,
		 struct error *error);

/* After control_free(). */
void watchdog_free(struct watchdog *watchdog);
DEFINE_CLEANUP(struct watchdog *, watchdog_free)
