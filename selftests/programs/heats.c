// SPDX-License-Identifier: GPL-2.0
/*
 * A process whose functions run at very different rates. Each line of input gets one line back:
 *
 *   blaze   a thread calls hot() without pause, and cold() now and then, until
 *   simmer  or it calls warm() about a million times a second, until
 *   stop    which prints the counts, and the bounds of warm()'s durations
 *   run N   calls each N times; prints the counts
 *   cold N  with 0, blaze leaves cold() out from now on, and with 1 calls it again
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "bounds.h"

#define HOT_PER_LOOK 100
#define COLD_EVERY_NS 50000000
#define WARM_PER_NAP 1000
#define NAP_US 1000

static atomic_bool running, calls_cold = true;
static BOUNDS(warm);

TRACED long hot(long value)
{
	COUNT();
	return value + 1;
}

TRACED void warm(void)
{
	COUNT();
	INSIDE(warm, NO_TAIL_CALL());
}

TRACED long cold(long value)
{
	COUNT();
	return value * 3;
}

UNTRACED static void *blaze(void *unused)
{
	for (long long due = 0; running;) {
		for (long i = 0; i < HOT_PER_LOOK; i++)
			REQUIRE(hot(i) == i + 1);
		if (calls_cold && now_ns() > due) {
			REQUIRE(cold(due) == due * 3);
			due = now_ns() + COLD_EVERY_NS;
		}
	}
	return unused;
}

UNTRACED static void *simmer(void *unused)
{
	while (running) {
		for (long i = 0; i < WARM_PER_NAP; i++)
			AROUND(warm, warm());
		usleep(NAP_US);
	}
	return unused;
}

UNTRACED int main(void)
{
	pthread_t thread = 0;
	char line[64];

	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		const bool blazes = !strcmp(line, "blaze\n");

		if (!strncmp(line, "cold ", strlen("cold "))) {
			calls_cold = number(line + strlen("cold "));
			puts("done");
			continue;
		}
		if (blazes || !strcmp(line, "simmer\n")) {
			running = true;
			REQUIRE(!pthread_create(&thread, NULL, blazes ? blaze : simmer, NULL));
			puts("running");
			continue;
		}
		if (atomic_exchange(&running, false)) {
			pthread_join(thread, NULL);
			print_bounds(&warm_bounds);
		} else {
			for (long left = number(line + strlen("run ")); left; left--) {
				REQUIRE(hot(left) + cold(left) == 4 * left + 1);
				AROUND(warm, warm());
			}
		}
		print_counts();
	}
	return 0;
}
