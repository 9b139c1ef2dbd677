/* SPDX-License-Identifier: GPL-2.0 */
/* What every engine delivers: per thread, in the order in which it happened. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * An event's word holds, from the top: the low 40 bits of the stack pointer as it was at the
 * function's entry, the probe's number, and a code. The last two are its tag. With the stack
 * pointer on top, the signed difference of two words orders frames even across a wrap.
 */
#define EVENT_CODE_BITS 6
#define EVENT_NUMBER_BITS 18
#define EVENT_TAG_BITS (EVENT_CODE_BITS + EVENT_NUMBER_BITS)
#define EVENT_NUMBERS (1U << EVENT_NUMBER_BITS)

enum event_code {
	EVENT_ENTRY = 0,
	EVENT_EXIT = 1,
	EVENT_TAIL_UNKNOWN = 2, /* may be a jump within the function, whose exit then follows */
	EVENT_LOOP = 3,		/* the entry that follows is not a call */
	/* These three have data in place of a stack pointer. See enum capture. */
	EVENT_VALUE_HIGH = 4, /* its upper 32 bits, unless they are 0; EVENT_VALUE follows */
	EVENT_VALUE = 5,      /* its lower 32 bits, with the enum capture above them */
	EVENT_CALLER = 6,     /* the low 40 bits of the return address */
	EVENT_TAIL_FIRST = 8, /* plus the index of the function's tail target */
	EVENT_CODES = 1 << EVENT_CODE_BITS,
};

/*
 * What a timed probe can send besides its calls. Arguments, numbered from 0, come right after the
 * entry. The result comes right before the exit, and the caller right before the entry. A signal
 * handler's events can come in between.
 */
enum capture {
	CAPTURE_ARGUMENTS = 6,
	CAPTURE_RESULT = CAPTURE_ARGUMENTS,
	CAPTURE_CALLER,
};

#define CAPTURE_BIT(capture) ((uint8_t)(1U << (capture)))

struct event {
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint64_t word;
};

static inline uint32_t event_tag(uint32_t number, uint32_t code)
{
	return number << EVENT_CODE_BITS | code;
}

static inline uint64_t event_word(uint64_t sp, uint32_t tag)
{
	return sp << EVENT_TAG_BITS | tag;
}

static inline uint32_t event_number(uint64_t word)
{
	return (word >> EVENT_CODE_BITS) & (EVENT_NUMBERS - 1);
}

static inline uint32_t event_code(uint64_t word)
{
	return word & (EVENT_CODES - 1);
}

/*
 * Where events come from several processes, a thread's key has its pid above its id. That is 0 for
 * an idle task and for an interrupt.
 */
#define THREAD_PID_BITS 22

static inline uint32_t thread_pid(uint64_t thread)
{
	return (thread >> 32) & ((1U << THREAD_PID_BITS) - 1);
}

/* Stands for every thread, when a loss cannot be pinned on one. */
#define THREAD_ALL UINT64_MAX

/*
 * Receives one attachment's events, always under the reader lock. A thread is any key that is
 * unique in the attachment, with the thread id in its low half. Events can be forged by the
 * target: any word and any time must be harmless.
 */
struct sink {
	void (*events)(struct sink *sink, uint64_t thread, const struct event *events,
		       size_t count);
	/* Events are missing at this point of the stream. @count adds to the total, and may be 0.
	 */
	void (*loss)(struct sink *sink, uint64_t thread, uint64_t count);
	void (*thread_end)(struct sink *sink, uint64_t thread);
};
