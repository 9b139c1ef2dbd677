/* SPDX-License-Identifier: GPL-2.0 */
/* Which engine serves a request. */
#pragma once

#include "session/spec.h"

struct choice {
	const struct engine *engine;
	const char *reason;
	const char *advice; /* worth telling the user; or NULL */
};

/* @owner is the engine that one of the request's processes already has, or NULL. */
int choose_engine(const struct spec *spec, const struct engine *owner, struct choice *choice,
		  struct error *error);
