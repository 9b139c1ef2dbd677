// SPDX-License-Identifier: GPL-2.0
/* serves ROUNDS PAUSE_US: threads that each dispatch three kinds of request per round. */
#include <pthread.h>
#include <unistd.h>

#include "counted.h"

#define THREADS 4

static long rounds, pause_us;

TRACED long step(long value)
{
	COUNT();
	return value + 1;
}

TRACED long finish(long value)
{
	COUNT();
	value = step(value);
	NO_TAIL_CALL();
	return value;
}

TRACED long handle_get(long value)
{
	COUNT();
	value = step(step(value));
	NO_TAIL_CALL();
	return value;
}

TRACED long handle_put(long value)
{
	COUNT();
	TAIL return finish(value);
}

TRACED long handle_ping(long value)
{
	COUNT();
	return value + 1;
}

static long (*volatile handlers[])(long value) = { handle_get, handle_put, handle_ping };

TRACED void dispatch(long kind)
{
	COUNT();
	REQUIRE(handlers[kind](kind) > kind);
}

TRACED void *serve(void *unused)
{
	COUNT();
	for (long i = 0; i < rounds; i++) {
		for (long kind = 0; kind < 3; kind++)
			dispatch(kind);
		if (pause_us)
			usleep(pause_us);
	}
	REQUIRE(finish(rounds) > rounds);
	return unused;
}

UNTRACED int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	REQUIRE(argc == 3);
	rounds = number(argv[1]);
	pause_us = number(argv[2]);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, serve, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_join(threads[i], NULL) == 0);
	print_counts();
	return 0;
}
