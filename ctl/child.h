/* SPDX-License-Identifier: GPL-2.0 */
/* The process that runs a recorded command. It inherits what xtracectl was given, and no more. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"

struct child;

/* Fork a child that lets @tracer trace it, and that waits to exec @path. */
int child_new(const char *path, char **argv, pid_t tracer, struct child **child,
	      struct error *error);

/* A child that was never run is killed. */
void child_free(struct child *child);
DEFINE_CLEANUP(struct child *, child_free)

pid_t child_pid(const struct child *child);

/*
 * Let it exec, and wait for its end. Meanwhile the terminal's signals are the child's alone, and
 * requests to terminate are passed on. Gives its wait status, or the negative errno of exec.
 */
int child_run(struct child *child);
