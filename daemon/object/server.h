/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The daemon's end of the fork server. Starting this program again costs far more than most
 * questions do, so one unprivileged process, which itself reads no file, forks each parser child.
 * It starts on demand, and ends when the thread's default event loop finds it idle, or at exit.
 */
#pragma once

#include "object/protocol.h"

/*
 * Have a child forked that gets @fds. Returns a descriptor, still the server's, that yields one
 * struct child_end when the child is gone; or a negative errno.
 */
int server_fork(const int *fds, size_t n_fds);

/* End the server and its child, if there are any. */
void server_stop(void);

/* This program serves as the parser when it is started as one. Until then nothing is started. */
void server_permit(void);
