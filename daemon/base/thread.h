/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include <pthread.h>

/* Start one of many threads: with a small stack, and every signal blocked. 0 or a negative errno.
 */
int thread_start_small(pthread_t *thread, void *(*run)(void *data), void *data);
