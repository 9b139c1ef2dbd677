/* SPDX-License-Identifier: GPL-2.0 */
/* The host's policy, parsed, and what it says of an engine, a target, a process or a file. */
#pragma once

#include "base/array.h"
#include "session/policy.h"
#include "session/target.h"

struct engine;
struct spec;

#define DENIED_REMEDY "trace something else, or change 'deny' under [host] in xtraced.conf"
#define DENIED_REASON "the host denies it ('deny' in xtraced.conf)"

struct denial {
	char *text;
	const struct scope *scope;
	char *name;		  /* a glob for what the scope names */
	char *real_name;	  /* the same without symbolic links; or NULL */
	struct strings functions; /* one pattern; or none, for all */
};

/* A zeroed one allows everything. */
struct limits {
	struct strings engines;
	ARRAY(struct denial) denials;
};

/* @limits needs limits_clear() even after a failure. */
int limits_parse(const struct policy *policy, struct limits *limits, struct error *error);
void limits_clear(struct limits *limits);
#define limits_clearp limits_clear

bool limits_equal(const struct limits *a, const struct limits *b);
bool limits_allow_engine(const struct limits *limits, const struct engine *engine);

/* Fill @error for an engine that is not allowed, and return a negative errno. */
int limits_refuse_engine(const struct limits *limits, const char *engine, struct error *error);

/* Refuse what @spec asks for in so many words. What it only reaches is left out later. */
int limits_check_spec(const struct limits *limits, const struct spec *spec, struct error *error);
int limits_check_target(const struct limits *limits, const struct target *target,
			struct error *error);

/* The denial of the whole of @process, or NULL. */
const struct denial *limits_find_process(const struct limits *limits,
					 const struct process *process);
int limits_check_pid(const struct limits *limits, pid_t pid, struct error *error);

/* Whether @denial bears on @file in @process, which is NULL for the kernel and for any process. */
bool denial_covers(const struct denial *denial, const struct process *process,
		   const struct loaded *file);
