/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Following a launched command and its descendants with ptrace, so that each program can be probed
 * before it runs. The follower plants no breakpoint: if the daemon dies, they all just carry on.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

#include "base/error.h"

enum follow_event {
	FOLLOW_EXEC,	/* a new program is mapped, and has not run */
	FOLLOW_FORK,	/* a new process with a copy of its parent's memory has not run */
	FOLLOW_LIBRARY, /* the loader has mapped a library for the program's start */
	FOLLOW_HELD,	/* the thread that follower_hold() asked for */
	FOLLOW_STARTED, /* it has mapped them all */
};

/* Called while @tid, its process's only thread unless FOLLOW_HELD, is held; but for FOLLOW_STARTED,
 * in a clean stop. Returning false for FOLLOW_STARTED lets go of the process, whose later children
 * and programs then go unseen. */
typedef bool follow_handler_t(void *data, enum follow_event event, pid_t tid);

struct follower;

/* Start with @pid, which has one thread. A thread can have one follower, and no other children. */
int follower_new(sd_event *loop, pid_t pid, follow_handler_t *handler, void *data,
		 struct follower **follower, struct error *error);

/* Let go of every thread. */
void follower_free(struct follower *follower);

/* Have the handler called with @tid held. -ESRCH if that thread is not followed. */
int follower_hold(struct follower *follower, pid_t tid);
