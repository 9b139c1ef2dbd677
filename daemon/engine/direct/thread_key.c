// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/thread_key.h"

#include "process/memory.h"
#include "thread_ops.h"

/* The block starts with its own address. */
static bool follows_abi(int memory, uint64_t pointer)
{
	uint64_t self;

	return memory_read(memory, pointer, &self, sizeof(self)) == 0 && self == pointer;
}

static bool holds_tid(int memory, uint64_t address, uint64_t tid)
{
	uint32_t word;

	return memory_read(memory, address, &word, sizeof(word)) == 0 && word == tid;
}

static bool all_can_read(const struct pause *pause, int memory, uint32_t offset)
{
	for (size_t i = 0; i < pause->threads.count; i++) {
		const uint64_t pointer =
			registers_thread_pointer(&pause->threads.items[i].registers);
		uint32_t word;

		if (memory_read(memory, pointer + offset, &word, sizeof(word)) < 0)
			return false;
	}
	return true;
}

int thread_key_choose(const struct pause *pause, int memory, const struct image *image,
		      struct runtime_settings *settings, struct error *error)
{
	static const uint32_t offsets[] = { TID_OFFSET_GLIBC, TID_OFFSET_MUSL };
	const struct paused_thread *first = &pause->threads.items[0];
	const uint64_t pointer = registers_thread_pointer(&first->registers);
	uint64_t tid = (uint64_t)first->tid;

	settings->key_offset = KEY_OFFSET_FALLBACK;
	settings->key_is_tid = false;
	if (!pointer && pause->threads.count == 1) {
		settings->key_is_tid = !!(object_info(image->object)->traits & OBJECT_GLIBC);
		if (settings->key_is_tid)
			settings->key_offset = TID_OFFSET_GLIBC;
		return 0;
	}
	for (size_t i = 0; i < pause->threads.count; i++)
		if (!follows_abi(memory,
				 registers_thread_pointer(&pause->threads.items[i].registers)))
			return error_set(error, -ENOTSUP, "use --engine=bpf",
					 "thread %d has no thread control block of the usual kind",
					 pause->threads.items[i].tid);
	process_status(pause->process, first->tid, "NSpid", &tid);
	for (size_t i = 0; !settings->key_is_tid && i < ARRAY_SIZE(offsets); i++) {
		settings->key_is_tid = holds_tid(memory, pointer + offsets[i], tid) &&
				       all_can_read(pause, memory, offsets[i]);
		if (settings->key_is_tid)
			settings->key_offset = offsets[i];
	}
	return 0;
}

int thread_key_lend_block(struct pause *pause, int memory, const struct runtime_settings *settings,
			  uint32_t tid)
{
	const uint64_t block = settings->anchor + offsetof(struct anchor, first_block);
	struct paused_thread *thread = &pause->threads.items[0];
	const uint64_t pointer = registers_thread_pointer(&thread->registers);
	int r;

	/* A forked child may have the pointer already, to a block that the fork has wiped. */
	if (pointer && pointer != block)
		return 0;
	r = memory_write(memory, block, &block, sizeof(block));
	if (r == 0 && settings->key_is_tid)
		r = memory_write(memory, block + settings->key_offset, &tid, sizeof(tid));
	registers_set_thread_pointer(&thread->registers, block);
	return r ?: registers_set(thread->tid, &thread->registers);
}
