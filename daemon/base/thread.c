// SPDX-License-Identifier: GPL-2.0
#include "base/thread.h"

#include <signal.h>

#define STACK_SIZE (256 << 10)

int thread_start_small(pthread_t *thread, void *(*run)(void *data), void *data)
{
	pthread_attr_t attributes;
	sigset_t all;
	int r;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	r = pthread_attr_setstacksize(&attributes, STACK_SIZE)	  ?:
		    pthread_attr_setsigmask_np(&attributes, &all) ?:
		    pthread_create(thread, &attributes, run, data);
	pthread_attr_destroy(&attributes);
	return -r;
}
