/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The control thread. It owns the tracer, whose calls may block, and so keeps the buses responsive.
 * It is the ptrace tracer of the targets, so it lives as long as the daemon.
 */
#pragma once

#include "session/tracer.h"

struct control;

struct job {
	void (*run)(struct job *job, struct tracer *tracer); /* on the control thread */
	void (*finish)(struct job *job); /* on the main thread, even if it never ran; frees it */
	/* If @run sets it, it is called next, and must see to control_hand_back(). */
	void (*hand_on)(struct job *job, struct tracer *tracer);
	struct control *control;
	struct job *next;
};

/* These belong to the main thread, which runs @loop. @loop exits if the control thread fails. */
int control_new(sd_event *loop, struct control **control, struct error *error);

/* Waits for the running job, and detaches everything. */
void control_free(struct control *control);
DEFINE_CLEANUP(struct control *, control_free)

/* Jobs run one at a time, in order. After a failure the job is still the caller's. */
int control_submit(struct control *control, struct job *job, struct error *error);

/* From any thread, at the latest while the tracer is freed: let @job finish. */
void control_hand_back(struct job *job);
