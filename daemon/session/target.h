/* SPDX-License-Identifier: GPL-2.0 */
/* A target: where to look for functions, and which to take. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/strings.h"

enum scope {
	SCOPE_PID,
	SCOPE_LAUNCH, /* a command, and all that it starts */
};

struct target {
	char *text;
	enum scope scope;
	pid_t pid;
	struct strings patterns; /* its own and the request's; none for every function */
	bool *matched;		 /* for each pattern, whether it has matched anything yet */
	bool traced;		 /* it has led to a probe */
};

/* Parse SCOPE[/GLOB]. @target needs target_clear() even after a failure. */
int target_parse(const char *text, const struct strings *patterns, struct target *target,
		 struct error *error);
int target_for_launch(pid_t pid, const struct strings *patterns, struct target *target,
		      struct error *error);
void target_clear(struct target *target);
