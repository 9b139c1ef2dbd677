/* SPDX-License-Identifier: GPL-2.0 */
/* Calling the daemon while a terminal shows what it is busy with. */
#pragma once

#include <systemd/sd-bus.h>

/* As sd_bus_call() without a time limit. The line is erased before this returns. */
int progress_call(sd_bus *bus, sd_bus_message *call, sd_bus_error *failure, sd_bus_message **reply);
