// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/thread_key.h"

#include "process/memory.h"
#include "process/pause.h"
#include "process/threads.h"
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

/* Without a pause, a thread can exit after it was listed, and take its block with it. */
static bool has_exited(const struct visit *visit, const struct seen_thread *thread)
{
	struct thread_ids ids;
	pid_t tid;

	if (visit->pause)
		return false;
	thread_ids_init(&ids, visit->residence->process);
	tid = thread_ids_find(&ids, thread->tid);
	thread_ids_clear(&ids);
	return tid <= 0 || !process_thread_has_memory(visit->residence->process, tid);
}

static bool all_can_read(const struct visit *visit, uint32_t offset)
{
	for (size_t i = 0; i < visit->threads.count; i++) {
		const struct seen_thread *thread = &visit->threads.items[i];
		uint32_t word;

		if (memory_read(visit->residence->memory, thread->pointer + offset, &word,
				sizeof(word)) < 0 &&
		    !has_exited(visit, thread))
			return false;
	}
	return true;
}

int thread_key_check(const struct visit *visit)
{
	for (size_t i = 0; i < visit->threads.count; i++) {
		const struct seen_thread *thread = &visit->threads.items[i];

		if (!follows_abi(visit->residence->memory, thread->pointer) &&
		    !has_exited(visit, thread))
			return error_set(visit->error, -ENOTSUP, "use --engine=bpf",
					 "thread %d has no thread control block of the usual kind",
					 thread->tid);
	}
	return 0;
}

int thread_key_choose(const struct visit *visit, const struct image *image,
		      struct runtime_settings *settings)
{
	static const uint32_t offsets[] = { TID_OFFSET_GLIBC, TID_OFFSET_MUSL };
	const struct seen_thread *first = &visit->threads.items[0];
	int r;

	settings->key_offset = KEY_OFFSET_FALLBACK;
	settings->key_is_tid = false;
	if (visit->pause && !first->pointer && visit->threads.count == 1) {
		settings->key_is_tid = !!(object_info(image->object)->traits & OBJECT_GLIBC);
		if (settings->key_is_tid)
			settings->key_offset = TID_OFFSET_GLIBC;
		return 0;
	}
	r = thread_key_check(visit);
	for (size_t i = 0; r == 0 && !settings->key_is_tid && i < ARRAY_SIZE(offsets); i++) {
		settings->key_is_tid =
			holds_tid(visit->residence->memory, first->pointer + offsets[i],
				  (uint64_t)first->tid) &&
			all_can_read(visit, offsets[i]);
		if (settings->key_is_tid)
			settings->key_offset = offsets[i];
	}
	return r;
}

int thread_key_lend_block(const struct visit *visit, uint32_t tid)
{
	const struct runtime_settings *settings = &visit->residence->settings;
	const uint64_t block = settings->anchor + offsetof(struct anchor, first_block);
	const uint64_t pointer = visit->threads.items[0].pointer;
	const int memory = visit->residence->memory;
	struct paused_thread *thread;
	int r;

	/* A forked child may have the pointer already, to a block that the fork has wiped. */
	if (!visit->pause || (pointer && pointer != block))
		return 0;
	thread = &visit->pause->threads.items[0];
	r = memory_write(memory, block, &block, sizeof(block));
	if (r == 0 && settings->key_is_tid)
		r = memory_write(memory, block + settings->key_offset, &tid, sizeof(tid));
	registers_set_thread_pointer(&thread->registers, block);
	return r ?: registers_set(thread->tid, &thread->registers);
}
