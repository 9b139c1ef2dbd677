/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Many uprobes as one trace event, for kernels without multi-uprobe links. The kernel waits for
 * a grace period per event that is closed, however many uprobes it has.
 */
#pragma once

#include "engine/bpf/multi.h"
#include "process/process.h"

struct tracefs;
struct tracefs_event;

/* Mount tracefs where no path leads, and remove the definitions of daemons that have died. */
int tracefs_open(struct tracefs **result, struct error *error);
void tracefs_free(struct tracefs *tracefs);

/* Run @program at @uprobes in @process, or in all if that is NULL. @batch is its cookie. */
int tracefs_attach(struct tracefs *tracefs, int program, const struct uprobes *uprobes,
		   uint32_t batch, const struct process *process, struct tracefs_event **result);

/* Take the breakpoints out, unless they are of return probes, and put them back. Both are quick. */
void tracefs_park(struct tracefs_event *event);
int tracefs_resume(struct tracefs_event *event, const struct process *process);

/* Wait for the traps that are under way at the uprobes of a process's @event. */
int tracefs_wait_for_traps(const struct tracefs_event *event);

/* When this returns, the breakpoints are gone and the program runs no more. */
void tracefs_detach(struct tracefs_event *event);
