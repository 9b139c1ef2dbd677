/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A close that waits for a grace period, on a thread of its own: that way it starts at once, and
 * many share one wait.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Zero it. */
struct chore {
	void (*run)(void *data);
	void *data;
	pthread_t thread;
	bool has_thread;
};

/* If too many are under way, or there is no thread to be had, it is done before this returns. */
void chore_start(struct chore *chore, void (*run)(void *data), void *data);

/* Each of them is over for good once one of these has found it so. */
bool chore_is_over(struct chore *chore);
void chore_wait(struct chore *chore);
