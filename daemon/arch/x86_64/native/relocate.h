/* SPDX-License-Identifier: GPL-2.0 */
/* Moving an instruction into a stub, with its meaning unchanged. */
#pragma once

#include "arch/x86_64/native/emit.h"

struct relocated {
	size_t length;	    /* of the original */
	bool falls_through; /* the next instruction of the window may follow */
};

/*
 * Emit the equivalent of the instruction that lies at @address and starts @code. A call gets the
 * return address that it had there, which @return_pushed says is on the stack already.
 */
struct relocated relocate_instruction(struct emitter *out, const uint8_t *code, size_t size,
				      uint64_t address, bool return_pushed);
