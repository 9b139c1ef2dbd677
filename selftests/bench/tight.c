// SPDX-License-Identifier: GPL-2.0
/*
 * Calls empty() in a tight loop until its input ends. A fifth of the time it calls twin() instead,
 * which is never traced, and so shows how fast the machine is just then. Says "ready", and at the
 * end prints for each turn: when it began, and the calls and CPU time of the one and of the other.
 */
#include <poll.h>
#include <unistd.h>

#include "../programs/bounds.h"

#define CALLS_PER_LOOK 1000
#define EMPTY_NS 800000
#define TWIN_NS 200000
#define TURNS_MAX 100000

struct part {
	long long calls, cpu_ns;
};

static struct {
	long long start_ns;
	struct part empty, twin;
} turns[TURNS_MAX];

TRACED __attribute__((aligned(64))) void empty(void)
{
	__asm__ volatile("");
}

TRACED __attribute__((aligned(64))) void twin(void)
{
	__asm__ volatile("");
}

UNTRACED static long long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

UNTRACED static inline __attribute__((always_inline)) struct part run(void (*function)(void),
								      long long span_ns)
{
	const long long end = now_ns() + span_ns, start = cpu_ns();
	long long calls = 0;

	do {
		for (int left = CALLS_PER_LOOK; left; left--)
			function();
		calls += CALLS_PER_LOOK;
	} while (now_ns() < end);
	return (struct part){ calls, cpu_ns() - start };
}

UNTRACED int main(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	int count = 0;

	REQUIRE(puts("ready") >= 0 && !fflush(stdout));
	for (; count < TURNS_MAX && poll(&input, 1, 0) <= 0; count++) {
		turns[count].start_ns = now_ns();
		turns[count].empty = run(empty, EMPTY_NS);
		turns[count].twin = run(twin, TWIN_NS);
	}
	for (int i = 0; i < count; i++)
		printf("%lld %lld %lld %lld %lld\n", turns[i].start_ns, turns[i].empty.calls,
		       turns[i].empty.cpu_ns, turns[i].twin.calls, turns[i].twin.cpu_ns);
	return 0;
}
