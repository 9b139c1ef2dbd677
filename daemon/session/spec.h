/* SPDX-License-Identifier: GPL-2.0 */
/* A request, checked and parsed. */
#pragma once

#include "base/array.h"
#include "engine/engine.h"
#include "session/focus.h"
#include "session/limits.h"
#include "session/request.h"
#include "session/target.h"

#define SESSION_NAME_MAX 64

struct spec {
	ARRAY(struct target) targets;
	const struct limits *limits; /* the host's, as they are at any moment */
	struct strings excludes;
	struct strings debug_dirs;   /* absolute */
	const struct engine *engine; /* NULL leaves the choice to the daemon */
	enum exit_style exits;
	pid_t filter;	      /* the process to which kernel targets are limited, or 0 */
	uint32_t budget_ppm;  /* 0 for none */
	uint64_t duration_ns; /* after which the session ends by itself, or 0 */
	struct focuses focuses;
	bool call_sites;
	bool count_only;
	bool dry_run; /* go through every step but arming */
};

/* @launched is the pid of a launch, or 0. @spec needs spec_clear() even after a failure. */
int spec_parse(const struct request *request, pid_t launched, struct spec *spec,
	       struct error *error);
void spec_clear(struct spec *spec);

/* The first of its kernel targets, or NULL. */
const struct target *spec_kernel_target(const struct spec *spec);

bool is_session_name_character(char c);
