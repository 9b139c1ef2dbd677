// SPDX-License-Identifier: GPL-2.0
/*
 * empty calls|clock|waits|batches ROUNDS THREADS: each thread calls an empty function, or reads the
 * stubs' counter twice, ROUNDS times. Writes the CPU time of the loops, summed, to standard error.
 * "waits" says "ready", and calls once its input has ended. "batches" rests between batches of
 * calls, and writes the time as if each had been as quick as the quickest.
 */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../programs/counted.h"
#include "thread_ops.h"

#define THREADS_MAX 64
#define BATCH_CALLS 10000
#define REST_US 10000

static pthread_barrier_t barrier;
static atomic_llong total_ns;
static int reads_clock;
static long rounds;

TRACED void empty(void)
{
	__asm__ volatile("");
}

UNTRACED static long long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

UNTRACED static void *loop(void *unused)
{
	long long start;

	pthread_barrier_wait(&barrier);
	start = cpu_ns();
	if (reads_clock) {
		for (long left = rounds; left; left--) {
			__asm__ volatile("" : : "r"(ticks_read()));
			__asm__ volatile("" : : "r"(ticks_read()));
		}
	} else {
		for (long left = rounds; left; left--)
			empty();
	}
	total_ns += cpu_ns() - start;
	return unused;
}

UNTRACED static void *batches(void *unused)
{
	long long least = LLONG_MAX;

	REQUIRE(rounds % BATCH_CALLS == 0);
	for (long done = 0; done < rounds; done += BATCH_CALLS) {
		const long long start = cpu_ns();
		long long spent;

		for (long left = BATCH_CALLS; left; left--)
			empty();
		spent = cpu_ns() - start;
		if (spent < least)
			least = spent;
		usleep(REST_US);
	}
	total_ns += least * (rounds / BATCH_CALLS);
	return unused;
}

UNTRACED int main(int argc, char **argv)
{
	pthread_t threads[THREADS_MAX];
	void *(*work)(void *unused);
	long count;

	REQUIRE(argc == 4);
	reads_clock = !strcmp(argv[1], "clock");
	work = strcmp(argv[1], "batches") ? loop : batches;
	rounds = number(argv[2]);
	count = number(argv[3]);
	REQUIRE(rounds > 0 && count > 0 && count <= THREADS_MAX);
	if (!strcmp(argv[1], "waits"))
		REQUIRE(puts("ready") >= 0 && !fflush(stdout) && getchar() == EOF);

	pthread_barrier_init(&barrier, NULL, count);
	for (long i = 1; i < count; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, work, NULL));
	work(NULL);
	for (long i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
	fprintf(stderr, "cpu_ns %lld\n", (long long)total_ns);
	return 0;
}
