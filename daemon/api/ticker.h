/* SPDX-License-Identifier: GPL-2.0 */
/* Sends the Progress signal to the caller of a method that takes long. On the main thread. */
#pragma once

#include <stdatomic.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-event.h>

#include "base/progress.h"

/* A zeroed ticker is stopped. */
struct ticker {
	atomic_bool running; /* the control thread sets it once the steps are this call's */
	sd_bus_message *call;
	sd_event_source *timer;
	struct progress sent;
};

/* @call must last until ticker_stop(). A failure only costs the signals. */
void ticker_start(struct ticker *ticker, sd_bus_message *call);
void ticker_stop(struct ticker *ticker);
