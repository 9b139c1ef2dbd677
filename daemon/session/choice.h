/* SPDX-License-Identifier: GPL-2.0 */
/* Which engines may serve a request. Each of its processes is then placed on one of them. */
#pragma once

#include "session/spec.h"

struct choice {
	const struct engine *engine; /* the first to be tried on a process or a file */
	const char *reason;
	const struct engine *fallback; /* for a process that @engine does not suit; or NULL */
	const char *advice;	       /* worth telling the user; or NULL */
};

#define REASON_KERNEL "only it traces the kernel"
#define COST_OF_UPROBES "each probe traps into the kernel, at microseconds a call"

/* Refuse what no host could serve. */
int choice_check_request(const struct spec *spec, struct error *error);

int choose_engine(const struct spec *spec, struct choice *choice, struct error *error);
