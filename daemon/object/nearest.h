/* SPDX-License-Identifier: GPL-2.0 */
/* The few names that come nearest to a pattern which matched nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NEAREST_MAX 5
#define NEAREST_FAR UINT64_MAX

/* A zeroed list is empty. */
struct nearest {
	struct near_name {
		uint64_t distance;
		char *name;
	} items[NEAREST_MAX]; /* the best first */
	size_t count;
};

/* Lower is nearer; NEAREST_FAR if @name is no likely meaning of @pattern. */
uint64_t nearest_distance(const char *pattern, const char *name);

/* Keep a copy of @name if it is among the best. Returns 0 or -ENOMEM. */
int nearest_offer(struct nearest *nearest, const char *name, uint64_t distance);

void nearest_clear(struct nearest *nearest);
#define nearest_clearp nearest_clear
