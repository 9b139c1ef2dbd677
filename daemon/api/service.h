/* SPDX-License-Identifier: GPL-2.0 */
/* The configuration in force, and all that follows it. It belongs to the main thread. */
#pragma once

#include "api/control.h"

struct service;

struct service_paths {
	const char *config;    /* NULL for the defaults */
	const char *state_dir; /* NULL to keep nothing */
};

/* Read the configuration. Nothing follows it yet. The strings of @paths must outlive it. */
int service_new(sd_event *loop, const struct service_paths *paths, struct service **service,
		struct error *error);

/* After control_free(). */
void service_free(struct service *service);
DEFINE_CLEANUP(struct service *, service_free)

/* Put it in force. The rules start on the control thread, and this does not wait for them. */
int service_start(struct service *service, struct control *control, struct error *error);

/*
 * Read it again, and tell the service manager and the log. After a failure nothing has changed.
 * Jobs that are submitted afterwards see the new rules.
 */
int service_reload(struct service *service, struct error *error);
