/* SPDX-License-Identifier: GPL-2.0 */
/* The slowest calls of each function that has a threshold. */
#pragma once

#include "profile/profile.h"

struct kept_call {
	struct slow_call call;
	struct span *spans;
};

struct kept_function {
	uint64_t slow_ns, slow_calls;
	uint8_t captures;
	ARRAY(struct kept_call) worst;
};

/* A zeroed one is empty. */
struct keeper {
	ARRAY(struct kept_function) functions;
	size_t n_spans; /* beneath the kept calls */
};

/* These return 0 or -ENOMEM. */
int keeper_bind(struct keeper *keeper, uint32_t function, const struct treatment *treatment);
int keeper_fill(const struct keeper *keeper, struct timelines *timelines);

void keeper_clear(struct keeper *keeper);

/* 0 for a function without one. */
static inline uint64_t keeper_threshold(const struct keeper *keeper, uint32_t function)
{
	return function < keeper->functions.count ? keeper->functions.items[function].slow_ns : 0;
}

/*
 * Count a call that was over its threshold, and copy it if it is among the worst. The times of
 * @call and @spans are on the events' clock, and the depths start anywhere. No span is running.
 */
void keeper_offer(struct keeper *keeper, struct slow_call call, const struct span *spans);
