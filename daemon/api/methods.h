/* SPDX-License-Identifier: GPL-2.0 */
/* The interface org.xtrace.Tracer1. */
#pragma once

#include <systemd/sd-bus.h>

#include "api/service.h"

struct methods {
	struct control *control;
	struct service *service;
	bool is_private; /* the one peer is the program that started the daemon */
};

/* Serve the interface on @bus. @methods must outlive it. */
int methods_register(sd_bus *bus, struct methods *methods);
