/* SPDX-License-Identifier: GPL-2.0 */
/* How processes ended that are not the daemon's children. */
#pragma once

#include "process/process.h"

/* Whether @signal is one that faulty code brings on itself. */
bool signal_is_crash(int signal);

/*
 * The signal that has killed the dead @process, or 0 if it exited. -ENODATA if its parent has
 * reaped it, and the kernel is older than 6.15.
 */
int process_fatal_signal(const struct process *process);

struct crash {
	pid_t pid;
	int signal;
	uint64_t time_ns;
};

/* A socket that hears of every crash on the host, or a negative errno. It takes CAP_NET_ADMIN. */
int crash_feed_open(void);
void crash_feed_close(int *feed);

/* False if none is waiting. */
bool crash_feed_take(int feed, struct crash *crash);
