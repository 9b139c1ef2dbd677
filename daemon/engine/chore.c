// SPDX-License-Identifier: GPL-2.0
#include "engine/chore.h"

#include <signal.h>
#include <stdatomic.h>

#define THREADS_MAX 256
#define STACK_SIZE (256 << 10)

static atomic_uint threads;

static void *work(void *data)
{
	const struct chore *chore = data;

	chore->run(chore->data);
	threads--;
	return NULL;
}

static bool start_thread(struct chore *chore)
{
	pthread_attr_t attributes;
	sigset_t all;
	int r;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	r = pthread_attr_setstacksize(&attributes, STACK_SIZE)	  ?:
		    pthread_attr_setsigmask_np(&attributes, &all) ?:
		    pthread_create(&chore->thread, &attributes, work, chore);
	pthread_attr_destroy(&attributes);
	return r == 0;
}

void chore_start(struct chore *chore, void (*run)(void *data), void *data)
{
	chore->run = run;
	chore->data = data;
	chore->has_thread = ++threads <= THREADS_MAX && start_thread(chore);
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
