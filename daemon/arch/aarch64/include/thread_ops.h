/* SPDX-License-Identifier: GPL-2.0 */
/* What the runtime needs of the processor. */
#pragma once

#include <stdint.h>

/* For an unknown C library: the first word of the ABI's block, which leads to the thread's data. */
#define KEY_OFFSET_FALLBACK 0
/* How far below the thread pointer a C library may keep a thread's id. */
#define THREAD_BLOCK_BELOW 3072

static inline uint64_t thread_pointer(void)
{
	uint64_t pointer;

	__asm__("mrs %0, tpidr_el0" : "=r"(pointer));
	return pointer;
}

static inline uint32_t thread_word(int64_t offset)
{
	return *(const uint32_t *)(thread_pointer() + (uint64_t)offset);
}

/*
 * Atomic against this thread's signal handlers, since a return from the kernel fails the store. It
 * is also a release: see struct slot.
 */
static inline uint64_t thread_fetch_add(volatile uint64_t *target, uint64_t amount)
{
	return __atomic_fetch_add(target, amount, __ATOMIC_RELEASE);
}

/* Without the barrier the read may be made early, and a call could seem to end before it began. */
static inline uint64_t ticks_read(void)
{
	uint64_t ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
	return ticks;
}

static inline void thread_relax(void)
{
	__asm__ volatile("yield");
}
