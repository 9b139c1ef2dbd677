/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include "base/error.h"

enum rule_state {
	RULE_STARTING,
	RULE_ACTIVE,
	RULE_WAITING,	/* for a process, a file or a module */
	RULE_FAILED,	/* it could not start, and is tried again */
	RULE_SUSPENDED, /* its target kept crashing; this and the next two last until a reload */
	RULE_DISABLED,	/* by a client */
	RULE_FINISHED,	/* its time is up, or its pid has gone */
	RULE_STATES
};

/* As status and the metrics spell it. */
const char *rule_state_name(enum rule_state state);

struct rule_status {
	const char *name; /* valid until the next call of the tracer that changes anything */
	enum rule_state state;
};

struct rule_statuses {
	struct rule_status *items;
	size_t count;
	size_t capacity;
};
