// SPDX-License-Identifier: GPL-2.0
/* What feed_events() costs per call, on made-up streams that are already in memory. */
#include <err.h>

#include "base/clock.h"
#include "profile/profile.h"

#define FUNCTIONS 1500
#define CALLEES 4
#define DEPTH 12
#define HANDLERS 24
#define STREAM_EVENTS 200000
#define BATCH 4096
#define ROUNDS 100
#define STACK 0x7f00000000ULL

struct stream {
	ARRAY(struct event) events;
	uint64_t calls;
	unsigned int seed;
};

static void emit(struct stream *stream, uint32_t function, uint32_t code, unsigned int depth)
{
	const struct event event = { .word = event_word(STACK - depth * 64ULL,
							event_tag(function, code)) };

	if (ARRAY_PUSH(&stream->events, event) < 0)
		errx(1, "out of memory");
	stream->calls += code == EVENT_ENTRY;
}

static uint32_t scramble(uint32_t value)
{
	return (uint32_t)((value + 1) * 0x9e3779b97f4a7c15ULL >> 40);
}

/* Callee 0 is the function's tail target. */
static uint32_t callee_of(uint32_t function, uint32_t site)
{
	return scramble(scramble(function * CALLEES + site)) % FUNCTIONS;
}

/* A function always makes the same calls, and one in ten ends in a tail call. */
static void call(struct stream *stream, uint32_t function, unsigned int depth, bool may_jump)
{
	const uint32_t shape = scramble(function);

	emit(stream, function, EVENT_ENTRY, depth);
	for (uint32_t site = 1; depth < DEPTH && shape % 2 && site <= 1 + shape / 2 % 3; site++)
		call(stream, callee_of(function, site), depth + 1, true);
	if (may_jump && shape / 8 % 10 == 0) {
		emit(stream, function, EVENT_TAIL_FIRST, depth);
		call(stream, callee_of(function, 0), depth, false);
	} else {
		emit(stream, function, EVENT_EXIT, depth);
	}
}

static void empty_function(struct stream *stream)
{
	emit(stream, 0, EVENT_ENTRY, 0);
	emit(stream, 0, EVENT_EXIT, 0);
}

/* A dispatch loop runs some hundred turns of a script's loop, then another one. */
static void interpreter(struct stream *stream)
{
	const uint32_t first = (uint32_t)rand_r(&stream->seed) % (FUNCTIONS - HANDLERS);

	emit(stream, 0, EVENT_ENTRY, 0);
	for (uint32_t i = 0; i < 100 * HANDLERS; i++)
		call(stream, first + i % HANDLERS, 1, true);
	emit(stream, 0, EVENT_EXIT, 0);
}

/* The worst case for the branch predictor and the caches. */
static void random_calls(struct stream *stream)
{
	call(stream, (uint32_t)rand_r(&stream->seed) % FUNCTIONS, 0, true);
}

static uint64_t replay(struct feed *feed, struct stream *stream, uint64_t *time_ns)
{
	uint64_t start;

	for (size_t i = 0; i < stream->events.count; i++)
		stream->events.items[i].time_ns = *time_ns += 10 + rand_r(&stream->seed) % 8;
	start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t at = 0; at < stream->events.count; at += BATCH)
		feed_events(feed, 1, stream->events.items + at,
			    MIN(BATCH, stream->events.count - at));
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void measure(const char *name, void (*extend)(struct stream *))
{
	CLEANUP(profile_free) struct profile *profile = profile_new();
	struct feed *feed = profile ? feed_new(profile) : NULL;
	struct stream stream = {};
	uint64_t time_ns = 0, best_ns = UINT64_MAX;

	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		const uint32_t tail = callee_of(i, 0);

		if (!feed ||
		    feed_bind(feed, i,
			      &(struct binding){ .function = i, .tails = &tail, .n_tails = 1 }) < 0)
			errx(1, "out of memory");
	}
	while (stream.events.count < STREAM_EVENTS)
		extend(&stream);
	for (int round = 0; round < ROUNDS; round++) {
		const uint64_t ns = replay(feed, &stream, &time_ns);

		best_ns = MIN(best_ns, ns);
	}
	printf("%-16s %5.1f ns per call\n", name, (double)best_ns / (double)stream.calls);
	feed_free(feed);
	free(stream.events.items);
}

int main(void)
{
	measure("empty function", empty_function);
	measure("interpreter", interpreter);
	measure("random calls", random_calls);
	return 0;
}
