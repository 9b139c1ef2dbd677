/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's side of the gate at which a thread waits. Every call needs the reader lock. */
#pragma once

#include "arch/runtime/layout.h"
#include "process/threads.h"

struct gatekeeper {
	struct gate *gate;
	int socket; /* -1 while there is no gate */
	uint64_t heard;
};

/* Keep waiting threads waiting, and announce a new one. */
void gatekeeper_tend(struct gatekeeper *keeper, struct thread_ids *ids);
/* As admit() in struct engine. */
bool gatekeeper_admit(struct gatekeeper *keeper);
