// SPDX-License-Identifier: GPL-2.0
#include "arch/thread.h"

#include <unistd.h>

#include "base/macro.h"

/* Where glibc and musl keep a thread's id, from the thread pointer. */
#define TID_OFFSET_GLIBC 0x2d0
#define TID_OFFSET_MUSL 0x30

/* The block starts with its own address. */
bool thread_block_is_usual(int memory, uint64_t pointer)
{
	uint64_t self;

	return pread(memory, &self, sizeof(self), (off_t)pointer) == sizeof(self) &&
	       self == pointer;
}

bool thread_block_find_tid(int memory, uint64_t pointer, uint32_t tid, int32_t *offset)
{
	static const int32_t offsets[] = { TID_OFFSET_GLIBC, TID_OFFSET_MUSL };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint32_t word;

		*offset = offsets[i];
		if (pread(memory, &word, sizeof(word), (off_t)pointer + *offset) == sizeof(word) &&
		    word == tid)
			return true;
	}
	return false;
}

bool thread_code_find_tid(int memory UNUSED, uint64_t start UNUSED, uint64_t end UNUSED,
			  int32_t *offset)
{
	*offset = TID_OFFSET_GLIBC;
	return true;
}
