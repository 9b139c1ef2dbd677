// SPDX-License-Identifier: GPL-2.0
/*
 * A threaded server to attach to. It answers each line of input with one line, and is idle between:
 *
 *   run N     each resident thread calls handle() N times; prints the counts
 *   thread N  a new thread does the same; prints the counts
 *   signals   from now on, a timer's handler calls it too, in the resident threads
 *   spin      the resident threads call it without pause, until
 *   stop      which prints the counts
 *   fork      prints the pid of a child, which does some work when the input ends
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define THREADS 3
#define CHILD_ROUNDS 10
#define SIGNAL_US 1000

static pthread_barrier_t barrier;
static atomic_bool spinning;
static long rounds;

TRACED long parse_header(long value)
{
	COUNT();
	return value + 1;
}

TRACED long parse_body(long value)
{
	COUNT();
	return value * 3;
}

TRACED long handle(long value)
{
	COUNT();
	return parse_header(value) + parse_body(value) + parse_body(value + 1);
}

UNTRACED static void *work(void *unused)
{
	for (long i = 0; i < rounds || spinning; i++)
		REQUIRE(handle(i) == 7 * i + 4);
	return unused;
}

UNTRACED static void *reside(void *unused)
{
	for (;;) {
		pthread_barrier_wait(&barrier);
		work(unused);
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

UNTRACED static void on_alarm(int signal)
{
	if (spinning)
		/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it prints only to abort */
		REQUIRE(handle(signal) == 7 * signal + 4);
}

UNTRACED static void start_signals(void)
{
	const struct itimerval often = { { 0, SIGNAL_US }, { 0, SIGNAL_US } };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	REQUIRE(!pthread_sigmask(SIG_BLOCK, &alarm, NULL));
	REQUIRE(signal(SIGALRM, on_alarm) != SIG_ERR && !setitimer(ITIMER_REAL, &often, NULL));
	puts("ticking");
}

UNTRACED static void fork_child(int lifeline[2])
{
	pid_t pid = fork();
	char byte;

	REQUIRE(pid >= 0);
	if (pid) {
		printf("%d\n", pid);
		return;
	}
	close(lifeline[1]);
	REQUIRE(read(lifeline[0], &byte, 1) == 0);
	rounds = CHILD_ROUNDS;
	work(NULL);
	_exit(0);
}

UNTRACED static void obey(const char *line, int lifeline[2])
{
	pthread_t thread;

	if (!strncmp(line, "run ", strlen("run "))) {
		rounds = number(strchr(line, ' '));
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		print_counts();
	} else if (!strncmp(line, "thread ", strlen("thread "))) {
		rounds = number(strchr(line, ' '));
		REQUIRE(!pthread_create(&thread, NULL, work, NULL));
		pthread_join(thread, NULL);
		print_counts();
	} else if (!strcmp(line, "signals\n")) {
		start_signals();
	} else if (!strcmp(line, "spin\n")) {
		rounds = 0;
		spinning = true;
		pthread_barrier_wait(&barrier);
		puts("spinning");
	} else if (!strcmp(line, "stop\n")) {
		spinning = false;
		pthread_barrier_wait(&barrier);
		print_counts();
	} else {
		REQUIRE(!strcmp(line, "fork\n"));
		fork_child(lifeline);
	}
}

UNTRACED int main(void)
{
	int lifeline[2], status;
	pthread_t thread;
	char line[64];

	setlinebuf(stdout);
	REQUIRE(!pipe(lifeline));
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&thread, NULL, reside, NULL));
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		obey(line, lifeline);

	close(lifeline[1]);
	while (wait(&status) > 0)
		REQUIRE(status == 0);
	return 0;
}
