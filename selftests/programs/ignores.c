// SPDX-License-Identifier: GPL-2.0
/* ignores: waits in epoll_wait under a stream of ignored signals, in a program that forks. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define WAIT_MS 100
#define SIGNAL_US 10000

TRACED void wait_once(int epoll)
{
	struct epoll_event event;

	COUNT();
	REQUIRE(epoll_wait(epoll, &event, 1, WAIT_MS) == 0);
}

UNTRACED int main(void)
{
	const struct itimerval often = { { 0, SIGNAL_US }, { 0, SIGNAL_US } };
	const int epoll = epoll_create1(0);

	REQUIRE(signal(SIGALRM, SIG_IGN) != SIG_ERR && !setitimer(ITIMER_REAL, &often, NULL));
	if (!fork())
		_exit(0);
	wait_once(epoll);
	wait_once(epoll);
	REQUIRE(wait(NULL) > 0);
	print_counts();
	return 0;
}
