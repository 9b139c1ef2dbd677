// SPDX-License-Identifier: GPL-2.0
#include "profile/keeper.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

int keeper_bind(struct keeper *keeper, uint32_t function, const struct treatment *treatment)
{
	if (!treatment->slow_ns && !treatment->captures)
		return 0;
	if (ARRAY_RESERVE(&keeper->functions, (size_t)function + 1) < 0)
		return -ENOMEM;
	keeper->functions.count = MAX(keeper->functions.count, (size_t)function + 1);
	keeper->functions.items[function].slow_ns = treatment->slow_ns;
	keeper->functions.items[function].captures = treatment->captures;
	return 0;
}

void keeper_clear(struct keeper *keeper)
{
	for (size_t i = 0; i < keeper->functions.count; i++) {
		struct kept_function *function = &keeper->functions.items[i];

		for (size_t j = 0; j < function->worst.count; j++)
			free(function->worst.items[j].spans);
		free(function->worst.items);
	}
	free(keeper->functions.items);
	*keeper = (struct keeper){};
}

/* A free place, or that of the fastest kept call if @duration_ns is worse. Otherwise NULL. */
static struct kept_call *place_for(struct kept_function *function, uint64_t duration_ns)
{
	struct kept_call *least = function->worst.items;

	if (function->worst.count < SLOW_CALLS_MAX)
		return ARRAY_RESERVE(&function->worst, function->worst.count + 1) < 0 ?
			       NULL :
			       &function->worst.items[function->worst.count];
	for (size_t i = 1; i < function->worst.count; i++)
		if (function->worst.items[i].call.duration_ns < least->call.duration_ns)
			least = &function->worst.items[i];
	return least->call.duration_ns < duration_ns ? least : NULL;
}

void keeper_offer(struct keeper *keeper, struct slow_call call, const struct span *spans)
{
	struct kept_function *function = &keeper->functions.items[spans->function];
	struct kept_call *place = place_for(function, call.duration_ns);
	struct span *copy;
	size_t others;
	uint32_t room;

	function->slow_calls++;
	if (!place)
		return;
	others = keeper->n_spans - (place->spans ? place->call.n_spans - 1 : 0);
	room = (uint32_t)MIN((size_t)MIN(call.n_spans, TIMELINE_SPANS_MAX),
			     RECORDER_SPANS_MAX - others + 1);
	copy = calloc(room, sizeof(*copy));
	if (!copy)
		return;
	call.n_spans = spans_thin(copy, spans, call.n_spans, room - 1);
	for (uint32_t i = 0; i < call.n_spans; i++) {
		copy[i].start_ns -= MIN(spans->start_ns, copy[i].start_ns);
		/* Forged events must not make a recording that cannot be read back. */
		copy[i].depth =
			i ? MIN(MAX(copy[i].depth - spans->depth, 1U), copy[i - 1].depth + 1) : 0;
	}
	call.time_ns += clock_ns(CLOCK_REALTIME) - now_ns();
	function->worst.count += !place->spans;
	keeper->n_spans = others + call.n_spans - 1;
	free(place->spans);
	*place = (struct kept_call){ call, copy };
}

static int slowest_first(const void *left, const void *right)
{
	const struct slow_call *a = &((const struct kept_call *)left)->call;
	const struct slow_call *b = &((const struct kept_call *)right)->call;

	return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static int add_call(struct timelines *timelines, const struct kept_call *kept)
{
	struct slow_call call = kept->call;

	call.first_span = (uint32_t)timelines->spans.count;
	if (ARRAY_RESERVE(&timelines->spans, timelines->spans.count + call.n_spans) < 0)
		return -ENOMEM;
	memcpy(timelines->spans.items + call.first_span, kept->spans,
	       call.n_spans * sizeof(*kept->spans));
	timelines->spans.count += call.n_spans;
	return ARRAY_PUSH(&timelines->calls, call);
}

int keeper_fill(const struct keeper *keeper, struct timelines *timelines)
{
	CLEANUP(array_free) ARRAY(struct kept_call) all = {};

	for (uint32_t i = 0; i < keeper->functions.count; i++) {
		const struct kept_function *function = &keeper->functions.items[i];
		const struct threshold threshold = { i, function->slow_ns, function->slow_calls };

		if (!function->slow_ns)
			continue;
		if (ARRAY_PUSH(&timelines->thresholds, threshold) < 0)
			return -ENOMEM;
		for (size_t j = 0; j < function->worst.count; j++)
			if (ARRAY_PUSH(&all, function->worst.items[j]) < 0)
				return -ENOMEM;
	}
	if (all.count)
		qsort(all.items, all.count, sizeof(*all.items), slowest_first);
	for (size_t i = 0; i < all.count; i++)
		if (add_call(timelines, &all.items[i]) < 0)
			return -ENOMEM;
	return 0;
}
