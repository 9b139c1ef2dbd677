// SPDX-License-Identifier: GPL-2.0
/*
 * Threads take signals while they spin in functions that end in a call, until the input ends.
 * Built by gcc -O0, these have no padding, and their exits hop through donors.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "counted.h"

#define THREADS 2
#define SIGNAL_US 200

static atomic_int done;

TRACED long next(long value)
{
	return value + 1;
}

/* The entry's window is the donor. */
TRACED long straight(void)
{
	return next(0);
}

/* The entry is out of reach, so the donor has no site. */
TRACED long distant(long value)
{
	volatile long sum = straight();

#define FOUR_TIMES(step) step, step, step, step
	FOUR_TIMES(FOUR_TIMES(sum = sum + 1));
	return next(sum + value);
}

UNTRACED static void on_alarm(int signal)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it prints only to abort */
	REQUIRE(distant(signal) == signal + 18);
}

UNTRACED static void *spin(void *unused)
{
	for (long i = 0; !done; i++)
		REQUIRE(distant(i) == i + 18);
	return unused;
}

UNTRACED int main(void)
{
	const struct itimerval often = { { 0, SIGNAL_US }, { 0, SIGNAL_US } };
	pthread_t threads[THREADS];
	sigset_t alarm;

	setlinebuf(stdout);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, spin, NULL));
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	REQUIRE(!pthread_sigmask(SIG_BLOCK, &alarm, NULL));
	REQUIRE(signal(SIGALRM, on_alarm) != SIG_ERR && !setitimer(ITIMER_REAL, &often, NULL));
	puts("ready");
	while (getchar() != EOF)
		continue;
	done = 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
