/* SPDX-License-Identifier: GPL-2.0 */
/* What the runtime needs of the processor. */
#pragma once

#include <stdint.h>

/* For an unknown C library: bits 16 to 47 of the block's pointer to itself. */
#define KEY_OFFSET_FALLBACK 2
/* How far below the thread pointer a C library may keep a thread's id. */
#define THREAD_BLOCK_BELOW 0

/* The ABI has the thread control block start with its own address. */
static inline uint64_t thread_pointer(void)
{
	uint64_t pointer;

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

static inline uint32_t thread_word(int64_t offset)
{
	uint32_t word;

	__asm__("mov %%fs:(%1), %0" : "=r"(word) : "r"(offset));
	return word;
}

/* Atomic against this thread's signal handlers, though not against other threads. */
static inline uint64_t thread_fetch_add(volatile uint64_t *target, uint64_t amount)
{
	__asm__ volatile("xadd %0, %1" : "+r"(amount), "+m"(*target) : : "cc");
	return amount;
}

static inline uint64_t ticks_read(void)
{
	return __builtin_ia32_rdtsc();
}

static inline void thread_relax(void)
{
	__builtin_ia32_pause();
}
