// SPDX-License-Identifier: GPL-2.0
#include "session/budget/gauge.h"

static int compare(const void *left, const void *right)
{
	const double a = (*(struct gauge *const *)left)->weight;
	const double b = (*(struct gauge *const *)right)->weight;

	return (a < b) - (a > b);
}

void gauges_sort(struct gauges *gauges)
{
	if (gauges->count > 1)
		qsort(gauges->items, gauges->count, sizeof(struct gauge *), compare);
}

void gauge_clock(struct gauge *gauge, uint64_t now)
{
	const struct probe *probe = gauge->probe;

	/* The caller may have read the time before a window closed. */
	now = MAX(now, gauge->off_since_ns);
	if (gauge->off_since_ns)
		gauge->off_ns += now - gauge->off_since_ns;
	gauge->off_since_ns =
		probe->level != PROBE_OFF && probe->throttle == THROTTLE_OFF ? now : 0;
}
