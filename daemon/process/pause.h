/* SPDX-License-Identifier: GPL-2.0 */
/* Stopping every thread of a process for a moment. */
#pragma once

#include "arch/registers.h"
#include "base/array.h"
#include "process/process.h"

struct paused_thread {
	pid_t tid;
	struct registers registers;
};

struct pause {
	const struct process *process;
	ARRAY(struct paused_thread) threads; /* at least one */
};

typedef int pause_work_t(struct pause *pause, void *data, struct error *error);

/*
 * Stop the threads, call @work and let them go. Of a held process, only the held thread is in the
 * pause. Raises *@longest_ns to the time for which a running process stood still. -ESRCH if the
 * process has exited.
 */
int process_pause(const struct process *process, pause_work_t *work, void *data,
		  uint64_t *longest_ns, struct error *error);

/* Fails as a pause would if a debugger has the process, but stops nothing. */
int pause_check(const struct process *process, struct error *error);

struct addresses {
	uint64_t *items;
	size_t count;
	size_t capacity;
};

/*
 * Append each address to which a signal handler of a paused thread may return. Frames that
 * handlers have left on a stack long ago may add false ones.
 */
int pause_find_interrupted(const struct pause *pause, int memory, struct addresses *pcs);
