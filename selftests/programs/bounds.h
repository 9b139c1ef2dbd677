/* SPDX-License-Identifier: GPL-2.0 */
/* A program's own limits for the durations of a function, from clocks read inside and around it. */
#pragma once

#include <limits.h>
#include <time.h>

#include "counted.h"

struct bounds {
	const char *name;
	long long shortest_inside, longest_around;
};

#define BOUNDS(function) struct bounds function##_bounds = { #function, LLONG_MAX, 0 }

UNTRACED static inline long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define INSIDE(function, statement)                                  \
	do {                                                         \
		long long inside_ = now_ns();                        \
		statement;                                           \
		inside_ = now_ns() - inside_;                        \
		if (inside_ < function##_bounds.shortest_inside)     \
			function##_bounds.shortest_inside = inside_; \
	} while (0)

#define AROUND(function, statement)                                 \
	do {                                                        \
		long long around_ = now_ns();                       \
		statement;                                          \
		around_ = now_ns() - around_;                       \
		if (around_ > function##_bounds.longest_around)     \
			function##_bounds.longest_around = around_; \
	} while (0)

/* One NAME:SHORTEST:LONGEST word. */
UNTRACED static inline void print_bounds(const struct bounds *bounds)
{
	printf("%s:%lld:%lld ", bounds->name, bounds->shortest_inside, bounds->longest_around);
}
