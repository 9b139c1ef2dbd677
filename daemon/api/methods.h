/* SPDX-License-Identifier: GPL-2.0 */
/* The interface org.xtrace.Tracer1. */
#pragma once

#include <systemd/sd-bus.h>

#include "api/clients.h"
#include "api/service.h"

/* An active session that counts against the cap of a user. */
struct claim {
	char *session;
	uid_t uid;
};

struct methods {
	struct control *control;
	struct service *service;
	bool is_private; /* the one peer is the program that started the daemon */
	bool stopping;
	struct clients clients;
	ARRAY(struct claim) claims; /* the control thread's */
};

/* Serve the interface on @bus. @methods must outlive it. */
int methods_register(sd_bus *bus, struct methods *methods);

/* The first fails the calls that wait, before control_free(). The second comes after it. */
void methods_stop(struct methods *methods);
void methods_clear(struct methods *methods);
