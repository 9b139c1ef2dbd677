// SPDX-License-Identifier: GPL-2.0
#include "engine/reader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/macro.h"

/* Sources due this soon are read in the same pass, which saves wake-ups. */
#define SLACK_NS (200 * NS_PER_US)
/* Mutexes are not fair: under overload this gap lets the control thread in. */
#define COURTESY_NS (100 * NS_PER_US)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, source) sources;
static atomic_uint waiters;
static bool started;

/* Returns when the next source is due. */
static uint64_t drain_due_sources(void)
{
	uint64_t next = UINT64_MAX;
	struct source *source;

	LIST_FOREACH(source, &sources, link) {
		const uint64_t now = now_ns();

		if (source->due_ns <= now + SLACK_NS)
			source->due_ns = now + source->drain(source);
		next = MIN(next, source->due_ns);
	}
	return next;
}

static void *run(void *unused UNUSED)
{
	pthread_setname_np(pthread_self(), "xtraced-reader");
	pthread_mutex_lock(&lock);
	for (;;) {
		uint64_t next = drain_due_sources();
		struct timespec until;

		if (next == UINT64_MAX) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		if (waiters)
			next = MAX(next, now_ns() + COURTESY_NS);
		until = timespec_from_ns(next);
		pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until);
	}
	return NULL;
}

void reader_lock(void)
{
	waiters++;
	pthread_mutex_lock(&lock);
	waiters--;
}

void reader_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

int reader_add(struct source *source)
{
	if (!started) {
		pthread_t thread;
		const int r = pthread_create(&thread, NULL, run, NULL);

		if (r)
			return -r;
		pthread_detach(thread);
		started = true;
	}
	reader_lock();
	source->due_ns = 0;
	LIST_INSERT_HEAD(&sources, source, link);
	pthread_cond_signal(&changed);
	reader_unlock();
	return 0;
}

void reader_remove(struct source *source)
{
	reader_lock();
	LIST_REMOVE(source, link);
	reader_unlock();
}
