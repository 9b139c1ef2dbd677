// SPDX-License-Identifier: GPL-2.0
/*
 * Reads commands, each a letter and a number, and answers each with the number of rounds that
 * this process has run so far. A round is outer(), which calls inner(), and then other().
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 3
#define TRACED __attribute__((noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

static atomic_long rounds;
static atomic_bool spinning;
static pthread_t threads[THREADS];

TRACED void inner(void)
{
	KEEP();
}

TRACED void outer(void)
{
	inner();
	KEEP();
}

TRACED void other(void)
{
	KEEP();
}

TRACED void jumper(void)
{
	inner();
}

TRACED void recurse(long depth)
{
	if (depth > 1)
		recurse(depth - 1);
	KEEP();
}

/* Never called. No uprobe can go on its first instruction. */
__attribute__((xray_never_instrument)) static void breakpoint(void)
{
	__builtin_debugtrap();
}

static void *work(void *count)
{
	for (long i = 0; i < (long)count || spinning; i++) {
		outer();
		other();
		rounds++;
	}
	return NULL;
}

static void start_threads(long count)
{
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, work, (void *)count))
			abort();
	}
}

static void join_threads(void)
{
	spinning = false;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* The child stays until its parent ends. Returns its pid once it has done its rounds. */
static long fork_child(long count)
{
	int done[2], alive[2];
	pid_t child;
	char byte;

	if (pipe(done) || pipe(alive) || (child = fork()) < 0)
		abort();
	if (child == 0) {
		close(alive[1]);
		work((void *)count);
		_exit(write(done[1], "", 1) != 1 || read(alive[0], &byte, 1) != 0);
	}
	close(done[1]);
	return read(done[0], &byte, 1) == 1 ? child : -1;
}

static void vfork_child(long count)
{
	/* NOLINTBEGIN(clang-analyzer-*,bugprone-unsafe-functions,cert-*): that is the test. */
	const pid_t child = vfork();

	if (child == 0) {
		work((void *)count);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*,bugprone-unsafe-functions,cert-*) */
	waitpid(child, NULL, 0);
}

static void *serve(void *main_thread)
{
	char command;
	long count;

	if (main_thread)
		pthread_join(*(pthread_t *)main_thread, NULL);
	puts("0");
	/* NOLINTNEXTLINE(cert-err34-c): only the tests write here. */
	while (fflush(stdout) == 0 && scanf(" %c %ld", &command, &count) == 2) {
		static pthread_t self;

		switch (command) {
		case 'r': /* rounds on this thread */
			work((void *)count);
			break;
		case 't': /* rounds on each of some new threads */
			start_threads(count);
			join_threads();
			break;
		case 's': /* start or stop threads that never rest */
			spinning = count;
			count ? start_threads(0) : join_threads();
			break;
		case 'j':
			while (count--)
				jumper();
			break;
		case 'd':
			recurse(count);
			break;
		case 'f':
			printf("%ld\n", fork_child(count));
			continue;
		case 'v':
			vfork_child(count);
			break;
		case 'e': /* the new program answers */
			execl("/proc/self/exe", "trap-target", NULL);
			abort();
		case 'b':
			printf("%ld\n", (long)breakpoint);
			continue;
		case 'x': /* this thread exits, and another takes its place */
			self = pthread_self();
			if (pthread_create(&threads[0], NULL, serve, &self))
				abort();
			pthread_exit(NULL);
		default:
			abort();
		}
		printf("%ld\n", (long)rounds);
	}
	exit(0);
}

int main(void)
{
	serve(NULL);
}
