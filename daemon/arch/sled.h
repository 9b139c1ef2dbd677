/* SPDX-License-Identifier: GPL-2.0 */
/* XRay sleds, told apart by their bytes. */
#pragma once

#include <stddef.h>

#include "arch/site.h"

enum sled_form {
	SLED_SKIP,   /* it jumps over itself: an entry, or the place before a tail jump */
	SLED_RETURN, /* it begins with the function's return */
};

enum jump_form {
	JUMP_DIRECT,   /* to jump.target */
	JUMP_SLOT,     /* to the address stored at jump.target */
	JUMP_COMPUTED, /* to an address that only the running program knows */
};

struct jump {
	enum jump_form form;
	uint64_t target;
	uint8_t condition; /* as in struct site */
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
};
