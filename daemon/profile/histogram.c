// SPDX-License-Identifier: GPL-2.0
#include "profile/histogram.h"

#include <errno.h>
#include <string.h>

#include "base/macro.h"

static uint32_t width_bits(uint32_t index)
{
	return index < HISTOGRAM_STEPS ? 0 : index / HISTOGRAM_STEPS - 1;
}

uint64_t histogram_low(uint32_t index)
{
	const uint32_t shift = width_bits(index);

	return (uint64_t)(index - shift * HISTOGRAM_STEPS) << shift;
}

uint64_t histogram_high(uint32_t index)
{
	return histogram_low(index) + ((UINT64_C(1) << width_bits(index)) - 1);
}

static int widen(struct histogram *histogram, uint32_t index)
{
	uint32_t first = ALIGN_DOWN(index, HISTOGRAM_STEPS);
	uint32_t end = first + HISTOGRAM_STEPS;
	uint64_t *counts;

	if (histogram->size) {
		first = MIN(first, histogram->first);
		end = MAX(end, histogram->first + histogram->size);
	}
	counts = calloc(end - first, sizeof(*counts));
	if (!counts)
		return -ENOMEM;
	if (histogram->counts)
		memcpy(counts + (histogram->first - first), histogram->counts,
		       histogram->size * sizeof(*counts));
	free(histogram->counts);
	*histogram = (struct histogram){ .counts = counts, .first = first, .size = end - first };
	return 0;
}

int histogram_add(struct histogram *histogram, uint32_t index, uint64_t calls)
{
	if (!histogram_held(histogram, index) && widen(histogram, index) < 0)
		return -ENOMEM;
	histogram->counts[index - histogram->first] += calls;
	return 0;
}

void histogram_clear(struct histogram *histogram)
{
	free(histogram->counts);
	*histogram = (struct histogram){};
}
