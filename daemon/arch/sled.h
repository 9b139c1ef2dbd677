/* SPDX-License-Identifier: GPL-2.0 */
/* XRay sleds, told apart by their bytes. */
#pragma once

#include <stddef.h>

#include "arch/hook.h"

enum sled_form {
	SLED_SKIP,	     /* it jumps over itself: an entry, or the place before a tail jump */
	SLED_RETURN,	     /* it begins with the function's return */
	SLED_SKIP_TO_RETURN, /* it jumps to a return: an exit, or an empty function's entry */
};

enum jump_form {
	JUMP_DIRECT,   /* to jump.target */
	JUMP_SLOT,     /* to the address stored at jump.target */
	JUMP_COMPUTED, /* to an address that only the running program knows */
};

struct jump {
	enum jump_form form;
	uint64_t target;
	uint16_t condition; /* as in struct site */
};

struct sled_ops {
	uint8_t size;

	/* In each of these @code holds the @size bytes from @address on. -EILSEQ if they are no
	 * such thing.
	 */
	int (*decode)(const uint8_t *code, size_t size, uint64_t address, enum sled_form *form,
		      struct window *window);

	/* Decode the jump that comes after the SLED_SKIP at @address. */
	int (*decode_tail)(const uint8_t *code, size_t size, uint64_t address, struct jump *jump);

	/* Find the slot through which the procedure linkage table's entry at @address jumps. */
	int (*decode_plt)(const uint8_t *code, size_t size, uint64_t address, uint64_t *slot);

	/*
	 * Find the slot that a JUMP_COMPUTED goes through, where earlier code of @function loads
	 * it.
	 * @address is that of the jump, or of its sled. NULL if a jump can name its slot itself.
	 */
	bool (*trace_tail)(const struct hook_code *function, uint64_t address, uint64_t *slot);

	/*
	 * Whether the code is a veneer, by which a linker extends a branch to a far @target. A lone
	 * jump is one only if it is @named as such. NULL if branches reach far enough without.
	 */
	bool (*decode_veneer)(const uint8_t *code, size_t size, uint64_t address, bool named,
			      uint64_t *target);
};
