// SPDX-License-Identifier: GPL-2.0
/*
 * glibc and musl keep their record of a thread below the thread pointer. Its size changes with the
 * release, so the id has to be looked for.
 */
#include "arch/thread.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "arch/aarch64/native/emit.h"
#include "base/macro.h"
#include "thread_ops.h"

/* In glibc the list of robust mutexes follows the id, and holds this constant so far after it. */
#define GLIBC_FUTEX_OFFSET_AT 24
#define GLIBC_FUTEX_OFFSET ((uint64_t)-32)
/* In musl the record starts with its own address, so far before the id. */
#define MUSL_SELF_AT (-32)

#define CHUNK_WORDS 4096
/* How far before its system call glibc's set-up reads the thread pointer. */
#define LEAD_WORDS 64
#define OP_READ_POINTER 0xd53bd040U
#define UNKNOWN INT64_MAX

static bool holds(int memory, uint64_t address, uint64_t value, size_t size)
{
	uint64_t found = 0;

	return pread(memory, &found, size, (off_t)address) == (ssize_t)size && found == value;
}

/* The ABI promises two words there, and says nothing of their values that could be checked. */
bool thread_block_is_usual(int memory, uint64_t pointer)
{
	uint64_t block[2];

	return pointer && pointer % sizeof(uint64_t) == 0 &&
	       pread(memory, block, sizeof(block), (off_t)pointer) == sizeof(block);
}

/* An id alone proves little, since it is 1 in a container. */
bool thread_block_find_tid(int memory, uint64_t pointer, uint32_t tid, int32_t *offset)
{
	for (*offset = -8; *offset >= -THREAD_BLOCK_BELOW; *offset -= 8) {
		const uint64_t at = pointer + (uint64_t)*offset, self = at + (uint64_t)MUSL_SELF_AT;

		if (holds(memory, at, tid, sizeof(tid)) &&
		    (holds(memory, at + GLIBC_FUTEX_OFFSET_AT, GLIBC_FUTEX_OFFSET, 8) ||
		     holds(memory, self, self, 8)))
			return true;
	}
	return false;
}

/* What is known of the registers: each one's distance from the thread pointer. */
struct trace {
	int64_t from_pointer[32];
	bool sets_tid_address; /* x8 holds the number of that call */
};

static void forget(struct trace *trace)
{
	for (size_t i = 0; i < ARRAY_SIZE(trace->from_pointer); i++)
		trace->from_pointer[i] = UNKNOWN;
	trace->sets_tid_address = false;
}

static void follow(struct trace *trace, uint32_t word)
{
	const uint32_t to = a64_rd(word);
	const int64_t from = trace->from_pointer[a64_rn(word)],
		      amount = (int64_t)a64_immediate(word);
	int64_t value = UNKNOWN;

	/* A store at an offset, or a conditional branch, changes no register. */
	if ((word & 0x3bc00000) == 0x39000000 || (word & 0x3bc00000) == 0x29000000 ||
	    (word & 0x3be00c00) == 0x38000000 || a64_is_conditional(word))
		return;
	if (a64_is_direct_branch(word) || a64_is_br(word) || a64_is_blr(word) || a64_is_ret(word)) {
		forget(trace);
		return;
	}
	if ((word & ~31U) == OP_READ_POINTER)
		value = 0;
	else if (a64_is_add_immediate(word) && from != UNKNOWN)
		value = from + amount;
	else if (a64_is_sub_immediate(word) && from != UNKNOWN)
		value = from - amount;
	else if (a64_is_mov_register(word))
		value = trace->from_pointer[a64_rm(word)];
	trace->from_pointer[to] = value;
	if (to == 8)
		trace->sets_tid_address =
			(word | 1U << 31) == (OP_MOVZ | SYS_set_tid_address << 5 | 8);
}

static bool passes_tid_address(int memory, uint64_t start, uint64_t call, int32_t *offset)
{
	uint32_t lead[LEAD_WORDS];
	const size_t size = MIN(sizeof(lead), call - start);
	struct trace trace;

	if (pread(memory, lead, size, (off_t)(call - size)) != (ssize_t)size)
		return false;
	forget(&trace);
	for (size_t i = 0; i < size / A64_SIZE; i++)
		follow(&trace, lead[i]);
	*offset = (int32_t)trace.from_pointer[X0];
	return trace.sets_tid_address && trace.from_pointer[X0] < 0 &&
	       trace.from_pointer[X0] >= -THREAD_BLOCK_BELOW;
}

/* glibc gives set_tid_address() the place of the id, which it derives from the thread pointer. */
bool thread_code_find_tid(int memory, uint64_t start, uint64_t end, int32_t *offset)
{
	uint32_t chunk[CHUNK_WORDS];

	for (uint64_t at = start; at < end; at += sizeof(chunk)) {
		const ssize_t size = pread(memory, chunk, MIN(sizeof(chunk), end - at), (off_t)at);

		for (ssize_t i = 0; i < size / A64_SIZE; i++)
			if (chunk[i] == A64_SVC &&
			    passes_tid_address(memory, start, at + (uint64_t)i * A64_SIZE, offset))
				return true;
	}
	return false;
}
