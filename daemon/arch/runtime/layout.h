/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the code that the direct engine maps into a process shares with the daemon. Any change here
 * needs a new RUNTIME_VERSION.
 *
 * The *anchor* is private to the process and wiped by fork. It leads each thread to its *slot* in
 * the *arena*, which the daemon maps too. A slot holds one thread's counters and ring positions.
 *
 * The daemon may zero the arena while a thread is inside a stub. So the arena holds offsets rather
 * than addresses, and any mix of old values and zeros keeps a stub's writes inside it.
 */
#pragma once

#define RUNTIME_VERSION 4

#define RUNTIME_SLOTS 128
#define RUNTIME_COUNTERS (1 << 17)

/* As in engine/event.h. */
#define RUNTIME_CODE_BITS 6
#define RUNTIME_TAG_BITS 24
/* The word that marks where a ring dropped events. No site has its code. */
#define RUNTIME_GAP_WORD 7

/* What a hit does; passed above the tag. */
#define HIT_COUNT (1 << RUNTIME_TAG_BITS)
#define HIT_UNCOUNT (2 << RUNTIME_TAG_BITS)
#define HIT_EVENT (4 << RUNTIME_TAG_BITS)
#define HIT_GATE (8 << RUNTIME_TAG_BITS)

#define SLOT_OWNER 16
#define SLOT_HEAD 24
#define SLOT_LIMIT 32
#define SLOT_RING 40
#define SLOT_MASK 48
#define SLOT_COUNTERS 256

#define RING_EVENT_SIZE 16
/* No ring is smaller than 1 << RING_LAP_SHIFT, so a place has another lap value each time round. */
#define RING_LAP_SHIFT 18
/* Where positions start, so that zeroed memory does not pass for the first lap. */
#define RING_ORIGIN (0x80 << RING_LAP_SHIFT)

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

/*
 * A writer takes its position first and fills it afterwards, which lets a signal handler write
 * in between. @high is stored last, and the lap in it tells the reader that the event is whole.
 */
struct ring_event {
	uint32_t low;  /* ticks 0 to 31 */
	uint32_t high; /* ticks 32 to 55, above the low byte of position >> RING_LAP_SHIFT */
	uint64_t word;
};

/*
 * A slot has one writer, its thread, whose signal handlers see its accesses in program order. The
 * daemon runs on another core, and with a weak memory model sees only what these pairs order:
 *
 *	Release			Acquire			So that
 *	writer: an event's high	reader: the same	the rest of the event is there
 *	writer: @head		reader: @head		each earlier event that is finished is
 *							seen whole, and never taken for a hole
 *	writer: @lost		reader: @lost		@head covers all before the loss
 *	reader: @tail		writer: @tail		a place is read before it is used again;
 *							@limit comes from that load alone
 *	reader: a claim of 0	writer: its claim	@owner is cleared, and the ring drained
 *	daemon: anchor.arena	writer: the same	the places of the rings are there
 *	writer: gate.knocks	daemon: the same	the thread's id is there
 *
 * A gap's marker is an event, so it brings @lost along. A dead thread's stores reach the daemon,
 *and through it the next tenant, by the kernel's locks: the daemon frees a slot only after it has
 *seen the thread gone. A hint is read with no order, but only a thread itself stores its pointer in
 * @owner. Counters are single words, and only summed. Zeroing is the kernel's, which takes a page
 * from every core before it gives out a cleared one.
 */
struct slot {
	struct ring_event scratch; /* where a write lands if @ring and @mask were just zeroed */
	uint64_t owner;		   /* the thread pointer of its thread */
	uint64_t head;		   /* the next position, in bytes */
	uint64_t limit;		   /* positions below this are known to be free */
	uint64_t ring;		   /* its offset from this slot */
	uint64_t mask;
	uint64_t lost;
	uint64_t gap; /* events were dropped, and no marker says so yet */
	/* Written by the daemon: all before it has been read. */
	_Alignas(128) uint64_t tail;
	_Alignas(128) uint64_t counters[RUNTIME_COUNTERS];
};

struct ring_place {
	uint32_t offset; /* in the arena */
	uint32_t size;	 /* a power of two; 0 if the slot's thread is only counted */
};

/* A thread knocks, and spins until it is admitted. The daemon keeps moving @wait_until ahead. */
struct gate {
	uint64_t knocks;
	uint64_t tid; /* of the last thread to knock */
	uint64_t admitted;
	uint64_t gave_up;    /* a thread has gone on without being admitted */
	uint64_t wait_until; /* in ticks */
};

struct arena_layout {
	struct gate gate;
	/* The key of each slot's thread; 0 if it is free. Only the daemon frees one. */
	uint64_t claims[RUNTIME_SLOTS];
	struct ring_place rings[RUNTIME_SLOTS];
	struct slot slots[RUNTIME_SLOTS];
	struct slot overflow; /* shared by the threads that found none, and updated atomically */
};

#define ANCHOR_THREADS (1 << 16)

struct anchor {
	/* By the low half of a thread's id. A hint: the slot's owner decides. */
	uint64_t slots[ANCHOR_THREADS];
	uint64_t arena; /* 0 while nothing traces this process */
	uint64_t main_tid;
	/* Stands in as the thread control block of a program that has yet to set up its own. */
	uint64_t first_block[512];
};

enum routine {
	ROUTINE_ANY,   /* does what the HIT_ bits say, and keeps the flags */
	ROUTINE_ENTRY, /* count and event */
	ROUTINE_EVENT,
	ROUTINE_COUNT_KEEPING_FLAGS,
	ROUTINE_ENTRY_KEEPING_FLAGS,
	ROUTINE_EVENT_KEEPING_FLAGS,
	ROUTINES,
};

struct runtime_settings {
	uint64_t anchor;
	/* Where the thread control block has the thread's id or, failing that, part of its address.
	 */
	int32_t key_offset;
	uint32_t key_is_tid;
};

/* The runtime's code starts with this. The daemon fills in @settings. */
struct runtime_head {
	struct runtime_settings settings;
	uint32_t routines[ROUTINES]; /* offsets */
};

_Static_assert(offsetof(struct slot, owner) == SLOT_OWNER &&
		       offsetof(struct slot, head) == SLOT_HEAD &&
		       offsetof(struct slot, limit) == SLOT_LIMIT &&
		       offsetof(struct slot, ring) == SLOT_RING &&
		       offsetof(struct slot, mask) == SLOT_MASK &&
		       offsetof(struct slot, counters) == SLOT_COUNTERS &&
		       sizeof(struct ring_event) == RING_EVENT_SIZE,
	       "the assembler's view of a slot");

#endif
