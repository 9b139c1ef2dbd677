/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Log-linear histograms of durations. Each power of two is cut into 32 buckets, so a bucket's
 * middle is within 1/64 of any value in it. All histograms share one set of buckets and merge by
 * adding counts. Recordings hold bucket indices: changing the layout changes their format.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_STEPS (1U << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS)

/* Holds only the powers of two between its extreme values. A zeroed histogram is empty. */
struct histogram {
	uint64_t *counts; /* of buckets @first to @first + @size - 1 */
	uint32_t first;
	uint32_t size;
};

static inline uint32_t histogram_index(uint64_t value)
{
	const uint32_t shift =
		(63 ^ __builtin_clzll(value | HISTOGRAM_STEPS)) - HISTOGRAM_STEP_BITS;

	return (shift << HISTOGRAM_STEP_BITS) + (uint32_t)(value >> shift);
}

/* The least and the greatest value of a bucket. */
uint64_t histogram_low(uint32_t index);
uint64_t histogram_high(uint32_t index);

/* The count of bucket @index, or NULL if the histogram does not hold it yet. */
static inline uint64_t *histogram_held(const struct histogram *histogram, uint32_t index)
{
	const uint32_t at = index - histogram->first;

	return at < histogram->size ? &histogram->counts[at] : NULL;
}

/* Add @calls to bucket @index. Returns 0 or -ENOMEM. */
int histogram_add(struct histogram *histogram, uint32_t index, uint64_t calls);
void histogram_clear(struct histogram *histogram);
