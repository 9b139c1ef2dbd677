/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes one task at a time to the control thread, then to a thread of its own, then back. Between
 * two tasks the control thread rests for as long as the first took, so requests cannot fill it.
 */
#pragma once

#include "api/control.h"

struct relay;

/* The first two return 0, or a negative errno with the task's error. */
struct task {
	int (*gather)(struct task *task, struct tracer *tracer); /* on the control thread */
	int (*render)(struct task *task);  /* on another, unless that failed; may be NULL */
	void (*finish)(struct task *task); /* on the main thread, even if nothing ran */
	int result;
	struct error error;
	struct task *next;
};

/* These belong to the main thread. */
int relay_new(sd_event *loop, struct control *control, struct relay **relay);

/* After control_free(). What is left finishes with a failure. */
void relay_free(struct relay *relay);
DEFINE_CLEANUP(struct relay *, relay_free)

/* @task never finishes within this call. */
void relay_add(struct relay *relay, struct task *task);
