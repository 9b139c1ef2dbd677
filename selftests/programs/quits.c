// SPDX-License-Identifier: GPL-2.0
/* The calls of jumps.c, each round in a thread of its own, which every second one leaves by
 * pthread_exit. */
#include <pthread.h>

#include "counted.h"

#define ROUNDS 20

static int cleaned;

TRACED void inner(long round)
{
	COUNT();
	if (round % 2)
		pthread_exit(&cleaned);
}

TRACED void middle(long round)
{
	COUNT();
	inner(round);
	NO_TAIL_CALL();
}

TRACED void recover(void *round)
{
	COUNT();
	cleaned += !!round;
}

TRACED void *outer(void *round)
{
	COUNT();
	pthread_cleanup_push(recover, round);
	middle(*(long *)round);
	pthread_cleanup_pop(0);
	return NULL;
}

UNTRACED int main(void)
{
	for (long round = 0; round < ROUNDS; round++) {
		pthread_t thread;
		void *result;

		REQUIRE(!pthread_create(&thread, NULL, outer, &round));
		REQUIRE(!pthread_join(thread, &result));
		REQUIRE(result == (round % 2 ? &cleaned : NULL));
	}
	REQUIRE(cleaned == ROUNDS / 2);
	print_counts();
	return 0;
}
