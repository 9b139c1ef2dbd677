// SPDX-License-Identifier: GPL-2.0
#include "profile/flight.h"

#include "profile/internal.h"

/* Of one thread, for calls with thresholds that lie within each other. */
#define FLIGHT_SPANS_MAX ((size_t)4 * TIMELINE_SPANS_MAX)
/* With fewer ended calls to drop, a full timeline would be thinned at nearly every entry. */
#define THINNED_SPANS_MIN (TIMELINE_SPANS_MAX / 4)
/* An idle thread keeps room for this many. */
#define IDLE_SPANS_MAX 256U

#define VALUE_HALF_BITS 32

static uint32_t function_of(const struct feed *feed, uint64_t word)
{
	const uint32_t number = event_number(word);

	return number < feed->probes.count ? feed->probes.items[number].function :
					     FUNCTION_UNTRACED;
}

const struct event *flight_next(const struct thread *thread, const struct event *next,
				const struct event *end)
{
	const struct feed *feed = thread->feed;

	if (thread->flight.open.count)
		return next;
	for (; next < end; next++) {
		const uint64_t word = ((const volatile struct event *)next)->word;

		if (keeper_threshold(&feed->profile->keeper, function_of(feed, word)))
			break;
	}
	return next;
}

static ssize_t bytes_of(const struct flight *flight)
{
	return (ssize_t)(flight->spans.capacity * sizeof(struct span) +
			 flight->open.capacity * sizeof(struct open_span));
}

void flight_drop(struct thread *thread)
{
	thread_charge(thread, -bytes_of(&thread->flight));
	free(thread->flight.spans.items);
	free(thread->flight.open.items);
	thread->flight = (struct flight){};
}

static bool make_room(struct thread *thread)
{
	struct flight *flight = &thread->flight;
	const ssize_t before = bytes_of(flight);
	const bool made = flight->spans.count < FLIGHT_SPANS_MAX &&
			  ARRAY_RESERVE(&flight->spans, flight->spans.count + 1) == 0 &&
			  ARRAY_RESERVE(&flight->open, flight->open.count + 1) == 0;

	thread_charge(thread, bytes_of(flight) - before);
	return made;
}

static struct open_span *innermost(const struct flight *flight)
{
	return flight->open.count ? &flight->open.items[flight->open.count - 1] : NULL;
}

/* Drop the shorter half of the ended calls in the innermost timeline, if that is full. */
static void thin_if_full(struct flight *flight)
{
	const struct open_span *open = innermost(flight);
	uint32_t first, count, ended;
	struct span *spans;

	if (!open || flight->spans.count < open->limit)
		return;
	first = open->limit - TIMELINE_SPANS_MAX;
	spans = &flight->spans.items[first];
	count = (uint32_t)flight->spans.count - first;
	ended = count - ((uint32_t)flight->open.count - spans->depth);
	if (ended < THINNED_SPANS_MIN)
		return;
	count = spans_thin(spans, spans, count,
			   MIN(ended, TIMELINE_SPANS_MAX - (count - ended)) / 2);
	flight->spans.count = first + count;
	for (uint32_t i = 0; i < count; i++)
		if (spans[i].running)
			flight->open.items[spans[i].depth].span = first + i;
}

/* An inner timeline that began past the end of the outer one may lack its callers there. */
static void pop(struct flight *flight)
{
	const uint32_t first = flight->open.items[--flight->open.count].span;
	const struct open_span *outer = innermost(flight);

	if (!outer || first >= outer->limit)
		flight->spans.count = first;
}

/* The frames from @level on are gone, without a return. */
static void unwind(struct flight *flight, uint32_t level)
{
	for (const struct open_span *open; (open = innermost(flight)) && open->level >= level;) {
		struct span *span = &flight->spans.items[open->span];

		span->running = false;
		span->unwound = true;
		span->duration_ns = flight->last_ns - MIN(span->start_ns, flight->last_ns);
		pop(flight);
	}
}

static uint32_t level_of(const struct thread *thread, const struct frame *frame)
{
	return (uint32_t)(frame - thread->frames);
}

static struct span span_of(const struct frame *frame)
{
	return (struct span){ .start_ns = frame->start_ns,
			      .function = frame->function,
			      .tail = frame[-1].marks.state == FRAME_CHAINED };
}

/* The innermost open span if it is @frame's, or NULL. */
static struct span *span_at(const struct thread *thread, const struct frame *frame)
{
	const struct open_span *open = innermost(&thread->flight);
	struct span *span;

	if (!open || open->level != level_of(thread, frame))
		return NULL;
	span = &thread->flight.spans.items[open->span];
	return span->function == frame->function && span->start_ns == frame->start_ns ? span : NULL;
}

void flight_enter(struct thread *thread)
{
	struct flight *flight = &thread->flight;
	struct open_span open = { .level = level_of(thread, thread->top) };
	struct span span = span_of(thread->top);

	unwind(flight, open.level);
	thin_if_full(flight);
	open.calls_before = flight->calls++;
	open.span = (uint32_t)flight->spans.count;
	if (keeper_threshold(&thread->feed->profile->keeper, span.function))
		open.limit = open.span + TIMELINE_SPANS_MAX;
	else if (flight->open.count)
		open.limit = innermost(flight)->limit;
	if (open.span >= open.limit || !make_room(thread))
		return;
	span.depth = (uint32_t)flight->open.count;
	span.running = true;
	flight->spans.items[flight->spans.count++] = span;
	flight->open.items[flight->open.count++] = open;
}

static void set_value(struct span *span, uint32_t capture, uint64_t value)
{
	/* A loop back to the entry sends the arguments again. */
	if (span->captured & CAPTURE_BIT(capture))
		return;
	span->captured |= CAPTURE_BIT(capture);
	span->values[capture] = value;
}

/* Calls that untraced code made after @span's jump belong to its caller. Returns how many. */
static uint32_t lift_later_calls(struct flight *flight, const struct span *span, uint64_t end_ns)
{
	uint32_t count = 0;

	for (struct span *later = &flight->spans.items[flight->spans.count - 1];
	     later > span && later->start_ns > end_ns; later--, count++)
		later->depth--;
	return count;
}

static void offer(const struct thread *thread, const struct span *spans, uint32_t n_spans,
		  uint64_t calls)
{
	struct profile *profile = thread->feed->profile;
	const uint64_t slow_ns = keeper_threshold(&profile->keeper, spans->function);
	struct slow_call call;

	if (!slow_ns || spans->duration_ns <= slow_ns)
		return;
	call = (struct slow_call){ .time_ns = spans->start_ns,
				   .duration_ns = spans->duration_ns,
				   .calls = calls,
				   .pid = thread->owner < profile->owners.count ?
						  profile->owners.items[thread->owner].pid :
						  thread_pid(thread->key),
				   .thread = (uint32_t)thread->key,
				   .n_spans = n_spans };
	/* The key of an interrupt or an idle task holds no thread id. */
	if (thread->feed->in_kernel && !thread_pid(thread->key))
		call.thread = 0;
	keeper_offer(&profile->keeper, call, spans);
}

void flight_leave(struct thread *thread, const struct frame *frame, uint64_t end_ns, bool cut)
{
	struct flight *flight = &thread->flight;
	struct span alone = span_of(frame);
	struct span *span;
	uint32_t later;
	uint64_t calls;

	unwind(flight, level_of(thread, frame) + 1);
	span = span_at(thread, frame) ?: &alone;
	span->duration_ns = end_ns - MIN(frame->start_ns, end_ns);
	span->running = false;
	span->cut = cut;
	if (flight->result.held && flight->result.function == frame->function) {
		flight->result.held = false;
		if (!cut)
			set_value(span, CAPTURE_RESULT, flight->result.value);
	}
	/* It came back from another stack, or found no room. */
	if (span == &alone) {
		offer(thread, span, 1, 0);
		return;
	}
	later = cut ? lift_later_calls(flight, span, end_ns) : 0;
	calls = flight->calls - innermost(flight)->calls_before;
	offer(thread, span, (uint32_t)flight->spans.count - innermost(flight)->span - later,
	      calls - later);
	pop(flight);
}

static void take_value(struct thread *thread, uint32_t function, uint64_t data)
{
	const struct keeper *keeper = &thread->feed->profile->keeper;
	const uint32_t capture = (uint32_t)(data >> VALUE_HALF_BITS);
	struct flight *flight = &thread->flight;
	uint64_t value = (uint32_t)data;
	struct span *span;

	if (flight->high.held && flight->high.function == function) {
		value |= flight->high.value << VALUE_HALF_BITS;
		flight->high.held = false;
	}
	if (capture > CAPTURE_RESULT || function >= keeper->functions.count ||
	    !(keeper->functions.items[function].captures & CAPTURE_BIT(capture)))
		return;
	/* Only the exit will tell which call it belongs to. */
	if (capture == CAPTURE_RESULT) {
		flight->result = (struct held_value){ true, function, value };
		return;
	}
	span = span_at(thread, thread->top);
	if (span && span->function == function)
		set_value(span, capture, value);
}

void flight_event(struct thread *thread, struct event event)
{
	const uint32_t function = function_of(thread->feed, event.word);
	struct flight *flight = &thread->flight;

	if (event_code(event.word) == EVENT_VALUE_HIGH)
		flight->high = (struct held_value){ true, function, word_sp(event.word) };
	else if (event_code(event.word) == EVENT_VALUE)
		take_value(thread, function, word_sp(event.word));
	if (event_has_data(event.word))
		return;
	unwind(flight, level_of(thread, thread->top) + 1);
	flight->last_ns = thread->now_ns;
	if (flight->open.count)
		return;
	/* The fast path may take the events that these wait for. */
	flight->high.held = flight->result.held = false;
	if (flight->spans.capacity > IDLE_SPANS_MAX)
		flight_drop(thread);
}
