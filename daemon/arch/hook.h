/* SPDX-License-Identifier: GPL-2.0 */
/* Hooks: the profiling calls and the no-ops that a compiler puts at the start of a function. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "arch/site.h"

struct hook_code {
	const uint8_t *bytes;
	size_t size;
	uint64_t address; /* of the first byte */
};

/* Bytes that would be a call if an instruction began there. */
struct hook_call {
	uint64_t address;
	uint64_t target;
	bool through_slot; /* @target is where the callee's address is stored */
};

struct hook_ops {
	/* Some compiler leaves the patchable no-ops out of a function's unwind entry. */
	bool unwinding_starts_late;

	/* Find the next call from *@offset on, and step past its first byte. Far quicker than
	 * decoding. */
	bool (*next_call)(const struct hook_code *code, size_t *offset, struct hook_call *call);

	/* Find the C library's mcount or __fentry__ by its instructions. 0 if it is not there. */
	uint64_t (*find_routine)(const struct hook_code *code, bool fentry);

	/*
	 * Decode @code as far as @address, and give the window of the call there, or of the no-op
	 * that stands for one. -EILSEQ if there is neither.
	 */
	int (*window)(const struct hook_code *code, uint64_t address, struct window *window);

	/*
	 * Make the entry site of @function from the @window of its hook. -EILSEQ unless the hook is
	 * known to run exactly once per call, and the entry's stack pointer can be derived there.
	 */
	int (*entry)(const struct hook_code *function, const struct window *window,
		     struct site *site);

	/*
	 * The window in the no-ops with which @function begins. @before holds the bytes from the
	 * compiler's record of them to the function, if that comes first. -EILSEQ if the record is
	 * not this function's, or a jump does not fit.
	 */
	int (*patchable)(const struct hook_code *before, const struct hook_code *function,
			 struct window *window);

	/* The address after the mark that an indirect call must land on, if @function has one. */
	uint64_t (*skip_landing)(const struct hook_code *function);
};
