/* SPDX-License-Identifier: GPL-2.0 */
/* From the processor's counter, which stubs read, to CLOCK_MONOTONIC. Under the reader lock. */
#pragma once

#include <stdint.h>

/* A rate has seven bits for whole nanoseconds. */
#define TICKS_SLOWEST_HZ 8000000

struct tick_scale {
	uint64_t ticks, ns; /* one moment on both clocks */
	int64_t rate;	    /* nanoseconds per tick, shifted left by 56 */
};

/* Start measuring the rate, so that ticks_scale() need not wait. */
void ticks_prepare(void);

/* The scale that holds now. Time is continuous from one to the next. */
const struct tick_scale *ticks_scale(void);

/* Events carry only the low 56 bits. */
static inline uint64_t ticks_to_ns(const struct tick_scale *scale, uint64_t ticks)
{
	const int64_t since = (int64_t)((ticks - scale->ticks) << 8);

	return scale->ns + (uint64_t)(((__int128)since * scale->rate) >> 64);
}

static inline uint64_t ticks_from_ns(const struct tick_scale *scale, uint64_t ns)
{
	return (uint64_t)(((unsigned __int128)ns << 56) / (uint64_t)scale->rate);
}
