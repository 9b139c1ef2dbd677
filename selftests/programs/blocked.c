// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that sit in system calls, each inside a traced function. A line of input wakes them; the
 * answer is "undisturbed", or the names of the calls that came back early.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "counted.h"

#define HOUR 3600

static int wake[2];
static atomic_bool woken;

TRACED void *in_read(void *name)
{
	char byte;

	COUNT();
	return read(wake[0], &byte, 1) == 0 ? NULL : name;
}

TRACED void *in_poll(void *name)
{
	struct pollfd fd = { .fd = wake[0], .events = POLLIN };

	COUNT();
	return poll(&fd, 1, HOUR * 1000) == 1 ? NULL : name;
}

TRACED void *in_epoll_wait(void *name)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);

	COUNT();
	REQUIRE(!epoll_ctl(epoll, EPOLL_CTL_ADD, wake[0], &event));
	return epoll_wait(epoll, &event, 1, HOUR * 1000) == 1 ? NULL : name;
}

TRACED void *in_nanosleep(void *name)
{
	struct timespec time = { .tv_sec = HOUR };

	COUNT();
	nanosleep(&time, NULL);
	return woken ? NULL : name;
}

UNTRACED static void ignore(int signal)
{
	(void)signal;
}

UNTRACED int main(void)
{
	struct {
		void *(*function)(void *name);
		char *name;
		pthread_t thread;
	} waiters[] = {
		{ .function = in_nanosleep, .name = "nanosleep" },
		{ .function = in_read, .name = "read" },
		{ .function = in_poll, .name = "poll" },
		{ .function = in_epoll_wait, .name = "epoll_wait" },
	};
	const size_t count = sizeof(waiters) / sizeof(*waiters);
	bool disturbed = false;

	setlinebuf(stdout);
	signal(SIGUSR1, ignore);
	REQUIRE(!pipe(wake));
	for (size_t i = 0; i < count; i++)
		REQUIRE(!pthread_create(&waiters[i].thread, NULL, waiters[i].function,
					waiters[i].name));
	puts("ready");
	REQUIRE(getchar() != EOF);

	woken = true;
	close(wake[1]);
	pthread_kill(waiters[0].thread, SIGUSR1);
	for (size_t i = 0; i < count; i++) {
		void *name;

		pthread_join(waiters[i].thread, &name);
		if (name)
			printf("%s ", (char *)name);
		disturbed |= name != NULL;
	}
	puts(disturbed ? "came back early" : "undisturbed");
	while (getchar() != EOF)
		;
	return 0;
}
