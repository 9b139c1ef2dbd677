// SPDX-License-Identifier: GPL-2.0
/*
 * A process that changes while a budget holds its functions back. Each line of input gets one line:
 *
 *   open LIB  loads a twin_a.so
 *   blaze     a thread calls hot(), drain() and the library without pause, until
 *   stop      which prints the counts
 *   close     stops too, closes the library and fills the place of its code with data
 *   check     aborts if that data has changed
 *   fork      a child calls marker() five times from hot(), and five times by itself
 *   pid       prints it
 *   run       calls hot() and drain() five times; prints the counts
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define ROUNDS 5
#define TURNS 2
#define FILLER 0x5a

static atomic_bool running;
static pthread_t thread;
static void *library;
static const char *(*twin)(void);
static unsigned char *filled;
static struct counter drains __attribute__((section("counters"), used)) = { "drain", 0 };

TRACED void marker(void)
{
	COUNT();
}

TRACED long hot(long value)
{
	COUNT();
	if (value < 0)
		marker();
	return value + 1;
}

/* Without a sled, its loop jumps back to its first instruction. So its caller counts it. */
TRACED void drain(volatile long *left)
{
	while (--*left)
		;
}

UNTRACED static void work(long value)
{
	volatile long left = TURNS;

	REQUIRE(hot(value) == value + 1);
	drain(&left);
	drains.calls++;
	REQUIRE(!left && (!twin || !strcmp(twin(), "twin_a")));
}

UNTRACED static void *blaze(void *unused)
{
	for (long i = 0; running; i++)
		work(i);
	return unused;
}

UNTRACED static void stop(void)
{
	if (atomic_exchange(&running, false))
		pthread_join(thread, NULL);
}

UNTRACED static void open_library(const char *path)
{
	const char *(*const *entry)(void);

	library = dlopen(path, RTLD_NOW);
	entry = library ? dlsym(library, "entry") : NULL;
	REQUIRE(entry);
	twin = *entry;
}

UNTRACED static void close_library(void)
{
	unsigned char *page = (unsigned char *)twin - (uintptr_t)twin % (size_t)getpagesize();

	stop();
	twin = NULL;
	REQUIRE(!dlclose(library));
	filled = mmap(page, (size_t)getpagesize(), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	REQUIRE(filled == page);
	memset(filled, FILLER, (size_t)getpagesize());
}

UNTRACED static void run_child(void)
{
	const pid_t pid = fork();
	int status;

	if (!pid) {
		for (long i = 1; i <= ROUNDS; i++) {
			REQUIRE(hot(-i) == 1 - i);
			marker();
		}
		_exit(0);
	}
	REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

UNTRACED static void obey(const char *line)
{
	if (!strncmp(line, "open ", strlen("open "))) {
		open_library(line + strlen("open "));
	} else if (!strcmp(line, "blaze")) {
		running = true;
		REQUIRE(!pthread_create(&thread, NULL, blaze, NULL));
	} else if (!strcmp(line, "close")) {
		close_library();
	} else if (!strcmp(line, "check")) {
		for (int i = 0; i < getpagesize(); i++)
			REQUIRE(filled[i] == FILLER);
	} else if (!strcmp(line, "fork")) {
		run_child();
	} else if (!strcmp(line, "pid")) {
		printf("%d\n", getpid());
		return;
	} else {
		stop();
		for (long i = 0; !strcmp(line, "run") && i < ROUNDS; i++)
			work(i);
		print_counts();
		return;
	}
	puts("done");
}

UNTRACED int main(void)
{
	char line[4096];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		obey(line);
	}
	stop();
	return 0;
}
