// SPDX-License-Identifier: GPL-2.0
/* Calls that are slow by choice. Prints its pid and its worker's thread id. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <unistd.h>

#include "counted.h"

#define REQUESTS 200
#define STALL_US 20000
#define FLOOD 5000

static jmp_buf escape;
static volatile long sink;

TRACED void step_brief(void)
{
	sink++;
}

TRACED long step_wait(long us)
{
	if (us)
		usleep((useconds_t)us);
	sink++;
	return -us;
}

TRACED long step_jump(long us)
{
	sink++;
	TAIL return step_wait(us);
}

TRACED void step_throw(void)
{
	longjmp(escape, 1);
}

/* Requests 7, 57, 107 and 157 stall. */
TRACED long handle(long request)
{
	step_brief();
	if (!setjmp(escape))
		step_throw();
	sink += step_jump(request % 50 == 7 ? STALL_US : 0);
	return request << 32;
}

TRACED void step_late(void)
{
	for (int i = 0; i < FLOOD / 2; i++)
		step_brief();
	sink += handle(1007);
}

/* Its timeline fills up inside step_late(). */
TRACED void flood(void)
{
	for (int i = 0; i < FLOOD / 2; i++)
		step_brief();
	step_late();
	sink++;
}

static void *work(void *unused)
{
	printf("%d %d\n", getpid(), gettid());
	for (long i = 0; i < REQUESTS; i++)
		sink += handle(i);
	flood();
	return unused;
}

int main(void)
{
	pthread_t worker;

	return pthread_create(&worker, NULL, work, NULL) || pthread_join(worker, NULL);
}
