/* SPDX-License-Identifier: GPL-2.0 */
/* Moving an instruction into a stub, with its meaning unchanged. */
#pragma once

#include "arch/aarch64/native/emit.h"

struct displaced {
	uint32_t word;
	uint64_t address;
	bool linked;		/* it is a call, and x30 holds its return address already */
	bool between_functions; /* so the ABI lets a veneer change x16 */
	bool guarded;		/* a "ret" may only go where the last "bl" or "blr" came from */
};

bool is_call(uint32_t word);

/* Emit the equivalent of @insn, and the way on to the instruction after it. */
void relocate_instruction(struct emitter *out, const struct displaced *insn);

/* Emit a jump that is made if the branch @word would not be taken. Returns it for emit_label(). */
size_t relocate_condition(struct emitter *out, uint32_t word);
