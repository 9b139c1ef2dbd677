// SPDX-License-Identifier: GPL-2.0
#include "engine/chore.h"

#include <stdatomic.h>

#include "base/thread.h"

#define THREADS_MAX 256

static atomic_uint threads;

static void *work(void *data)
{
	const struct chore *chore = data;

	chore->run(chore->data);
	threads--;
	return NULL;
}

void chore_start(struct chore *chore, void (*run)(void *data), void *data)
{
	chore->run = run;
	chore->data = data;
	chore->has_thread =
		++threads <= THREADS_MAX && thread_start_small(&chore->thread, work, chore) == 0;
	if (!chore->has_thread)
		work(chore);
}

bool chore_is_over(struct chore *chore)
{
	if (chore->has_thread && pthread_tryjoin_np(chore->thread, NULL) == 0)
		chore->has_thread = false;
	return !chore->has_thread;
}

void chore_wait(struct chore *chore)
{
	if (chore->has_thread)
		pthread_join(chore->thread, NULL);
	chore->has_thread = false;
}
