// SPDX-License-Identifier: GPL-2.0
/*
 * signals N: a timer interrupts a loop of step() N times, with a handler that calls step() too.
 * The loop spends most of its time in the tracer's code, so that is where most signals land.
 */
#include <signal.h>
#include <sys/time.h>

#include "counted.h"

#define DELAY_US 50

static volatile sig_atomic_t handled;

TRACED long step(long value)
{
	COUNT();
	return value * 5 + 1;
}

TRACED void on_alarm(int signal)
{
	COUNT();
	REQUIRE(step(signal) == SIGALRM * 5 + 1);
	handled++;
}

UNTRACED int main(int argc, char **argv)
{
	const struct sigaction action = { .sa_handler = on_alarm };
	const struct itimerval once = { .it_value.tv_usec = DELAY_US };

	REQUIRE(argc == 2);
	REQUIRE(!sigaction(SIGALRM, &action, NULL));
	for (long round = 0; round < number(argv[1]); round++) {
		REQUIRE(!setitimer(ITIMER_REAL, &once, NULL));
		for (long i = 0; handled == round; i++)
			REQUIRE(step(i) == i * 5 + 1);
	}
	print_counts();
	return 0;
}
