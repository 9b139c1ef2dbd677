/* SPDX-License-Identifier: GPL-2.0 */
/* Functions that count their own calls, so that a test has numbers which owe nothing to xtrace. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

/* The harness reads the names of a program's counted functions from lines that start with TRACED.
 */
#define TRACED __attribute__((noinline))

#ifdef __clang__
#define UNTRACED __attribute__((xray_never_instrument))
#define TAIL __attribute__((musttail))
#else
#define UNTRACED
#define TAIL
#endif

/* After a call, keeps the compiler from making it a jump or a loop. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

struct counter {
	const char *name;
	unsigned long calls;
};

extern struct counter __start_counters[], __stop_counters[];

/* The first statement of every traced function. Safe in threads and signal handlers. */
#define COUNT()                                                                       \
	do {                                                                          \
		static struct counter own_                                            \
			__attribute__((section("counters"), used)) = { __func__, 0 }; \
		__atomic_fetch_add(&own_.calls, 1, __ATOMIC_RELAXED);                 \
	} while (0)

/* Print the calls since the last time as one line of NAME=CALLS words. */
UNTRACED static inline void print_counts(void)
{
	for (struct counter *counter = __start_counters; counter < __stop_counters; counter++)
		printf("%s=%lu ", counter->name,
		       __atomic_exchange_n(&counter->calls, 0, __ATOMIC_RELAXED));
	putchar('\n');
	fflush(stdout);
}

#define REQUIRE(condition)                                                                      \
	do {                                                                                    \
		if (!(condition)) {                                                             \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                                \
		}                                                                               \
	} while (0)

UNTRACED static inline long number(const char *text)
{
	char *end;
	long value = strtol(text, &end, 10);

	REQUIRE(end != text);
	return value;
}
