/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's connections, and the tracer behind them. All of it belongs to the main thread. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "api/service.h"

struct server;

struct server_config {
	/* Serve only the peer at XTRACE_PRIVATE_FD, and end the loop when it closes. */
	bool is_private;
	const char *socket;
	bool system_bus; /* its absence is no failure */
	struct service_paths paths;
};

int server_new(sd_event *loop, const struct server_config *config, struct server **server,
	       struct error *error);

/* Read the configuration again. A failure goes to the log. */
void server_reload(struct server *server, uid_t sender_uid, pid_t sender_pid);

/* Detaches everything before the peers see their connections close. */
void server_free(struct server *server);
DEFINE_CLEANUP(struct server *, server_free)
