/* SPDX-License-Identifier: GPL-2.0 */
/* Every process that is being traced. Each is here once, however many sessions watch it. */
#pragma once

#include <systemd/sd-event.h>

#include "session/tracee.h"

struct roster {
	sd_event *loop;
	struct tracees tracees;
	struct map members; /* by pid */
	/* Called when a tracee has ended. It must free every watch of it. */
	void (*ended)(struct roster *roster, struct tracee *tracee);
};

/* The tracee of @pid, or NULL. One that has ended is taken off first. */
struct tracee *roster_find(struct roster *roster, pid_t pid);

/* Find or make it. Fails if another engine has it. With @held, as in struct process. */
int roster_get(struct roster *roster, pid_t pid, pid_t held, const struct engine *engine,
	       struct tracee **tracee, struct error *error);

/* Free @tracee if nothing watches it. */
void roster_put(struct roster *roster, struct tracee *tracee);
