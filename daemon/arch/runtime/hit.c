// SPDX-License-Identifier: GPL-2.0
/*
 * The whole of a probe hit, for the cases that the processor's fast routines leave: a thread's
 * first hit, a ring that looks full, and threads without a slot. This runs inside the target, with
 * no library, no lock and no system call, and a signal handler may re-enter it at any instruction.
 */
#include <stdbool.h>

#include "arch/runtime/layout.h"
#include "thread_ops.h"

/* Room past the limit for writers that were interrupted between its check and their claim. */
#define RING_SLACK 4096

extern const struct runtime_head runtime_head __attribute__((visibility("hidden")));
void runtime_hit(uint32_t request, uint64_t sp);

/* A thread that reuses a dead one's stack has its thread pointer, but not its id. */
static uint64_t thread_key(const struct anchor *anchor, uint32_t id)
{
	if (!runtime_head.settings.key_is_tid)
		return thread_pointer();
	/* The C library calls a function or two before it has recorded the first thread's id. */
	return id ?: anchor->main_tid;
}

static int claim_slot(struct arena_layout *arena, uint64_t key)
{
	for (int i = 0; i < RUNTIME_SLOTS; i++)
		if (__atomic_load_n(&arena->claims[i], __ATOMIC_RELAXED) == key)
			return i;
	for (int i = 0; i < RUNTIME_SLOTS; i++) {
		uint64_t seen = __atomic_load_n(&arena->claims[i], __ATOMIC_RELAXED);

		if (!seen && __atomic_compare_exchange_n(&arena->claims[i], &seen, key, false,
							 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return i;
		if (seen == key)
			return i;
	}
	return -1;
}

static struct slot *find_slot(struct anchor *anchor, struct arena_layout *arena)
{
	const uint32_t id = thread_word(runtime_head.settings.key_offset);
	uint64_t *hint = &anchor->slots[id % ANCHOR_THREADS];
	struct slot *slot = (struct slot *)*hint;
	int index;

	if (slot && slot->owner == thread_pointer())
		return slot;
	index = claim_slot(arena, thread_key(anchor, id));
	if (index < 0)
		return NULL;
	slot = &arena->slots[index];
	slot->owner = thread_pointer();
	*hint = (uint64_t)slot;
	return slot;
}

static void write_event(volatile struct slot *slot, uint64_t word)
{
	const uint64_t position = thread_fetch_add(&slot->head, RING_EVENT_SIZE);
	volatile struct ring_event *event =
		(void *)((uintptr_t)slot + slot->ring + (position & slot->mask));
	const uint64_t now = ticks_read();

	event->word = word;
	event->low = (uint32_t)now;
	__atomic_store_n(&event->high,
			 (uint32_t)(now >> 32) << 8 | (uint8_t)(position >> RING_LAP_SHIFT),
			 __ATOMIC_RELEASE);
}

static bool make_room(struct arena_layout *arena, volatile struct slot *slot)
{
	const volatile struct ring_place *place = &arena->rings[slot - arena->slots];
	const uint64_t offset = place->offset, size = place->size;
	uint64_t end;

	if (!offset || !size)
		return false;
	if (!slot->ring) {
		/* Not always 0: a stub that was interrupted in an earlier arena may have moved it.
		 */
		uint64_t unused = slot->head;

		if (unused < RING_ORIGIN)
			__atomic_compare_exchange_n(&slot->head, &unused, RING_ORIGIN, false,
						    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
		slot->mask = size - 1;
		slot->ring = (uintptr_t)arena + offset - (uintptr_t)slot;
	}
	end = (__atomic_load_n(&slot->tail, __ATOMIC_ACQUIRE) ?: RING_ORIGIN) + size - RING_SLACK;
	/* Each gap costs the calls in flight their timings, so resume only with room for a run. */
	if (slot->head + (slot->gap ? size / 4 : 0) >= end)
		return false;
	if (slot->gap) {
		write_event(slot, RUNTIME_GAP_WORD);
		slot->gap = 0;
	}
	slot->limit = end;
	return true;
}

static void send_event(struct arena_layout *arena, volatile struct slot *slot, uint64_t word)
{
	if (slot->head < slot->limit || make_room(arena, slot)) {
		write_event(slot, word);
		return;
	}
	/* In this order, no event can follow the gap without its marker. */
	slot->gap = 1;
	slot->limit = 0;
	thread_fetch_add(&slot->lost, 1);
}

static void wait_at_gate(const struct anchor *anchor, volatile struct gate *gate)
{
	uint64_t knock;

	gate->tid = thread_key(anchor, thread_word(runtime_head.settings.key_offset));
	knock = __atomic_add_fetch(&gate->knocks, 1, __ATOMIC_RELEASE);
	while (__atomic_load_n(&gate->admitted, __ATOMIC_ACQUIRE) < knock) {
		if (ticks_read() >= gate->wait_until) {
			gate->gave_up = 1;
			return;
		}
		thread_relax();
	}
}

void runtime_hit(uint32_t request, uint64_t sp)
{
	struct anchor *anchor = (struct anchor *)runtime_head.settings.anchor;
	struct arena_layout *arena =
		(struct arena_layout *)__atomic_load_n(&anchor->arena, __ATOMIC_ACQUIRE);
	const uint32_t tag = request & ((1U << RUNTIME_TAG_BITS) - 1);
	const uint32_t counter = tag >> RUNTIME_CODE_BITS;
	const int64_t step = !!(request & HIT_COUNT) - !!(request & HIT_UNCOUNT);
	struct slot *slot;

	if (!arena)
		return;
	if (request & HIT_GATE) {
		wait_at_gate(anchor, &arena->gate);
		return;
	}
	slot = find_slot(anchor, arena);
	if (!slot) {
		if (step)
			__atomic_fetch_add(&arena->overflow.counters[counter], step,
					   __ATOMIC_RELAXED);
		if (request & HIT_EVENT)
			__atomic_fetch_add(&arena->overflow.lost, 1, __ATOMIC_RELAXED);
		return;
	}
	if (step)
		thread_fetch_add(&slot->counters[counter], (uint64_t)step);
	if (request & HIT_EVENT)
		send_event(arena, slot, sp << RUNTIME_TAG_BITS | tag);
}
