/* SPDX-License-Identifier: GPL-2.0 */
/* Writing AArch64 code into a stub. The first failure sticks, so callers check once at the end. */
#pragma once

#include <errno.h>
#include <string.h>

#include "arch/aarch64/encoding.h"
#include "arch/stub.h"

#define OP_RET 0xd65f0000U
#define OP_CBZ_W 0x34000000U
#define OP_CBZ_X 0xb4000000U
#define OP_CBNZ_X 0xb5000000U
#define OP_MOVZ 0xd2800000U
#define OP_MOVK 0xf2800000U
#define OP_ADRP 0x90000000U
#define OP_ADD 0x91000000U
#define OP_SUB 0xd1000000U

enum {
	X0,
	X1,
	X2,
	X3,
	X4
};

struct emitter {
	struct stub *stub;
	uint64_t address; /* of the stub */
	int error;
};

static inline void emit(struct emitter *out, uint32_t word)
{
	if (out->stub->size + A64_SIZE > STUB_MAX) {
		out->error = -EINVAL;
		return;
	}
	memcpy(out->stub->code + out->stub->size, &word, A64_SIZE);
	out->stub->size += A64_SIZE;
}

static inline uint64_t emit_here(const struct emitter *out)
{
	return out->address + out->stub->size;
}

static inline void emit_branch(struct emitter *out, uint32_t opcode, uint64_t target)
{
	if (!a64_branch_reaches(emit_here(out), target))
		out->error = -ERANGE;
	emit(out, a64_branch(opcode, emit_here(out), target));
}

/* A branch or a literal load with a distance of 0. Returns what to give emit_label(). */
static inline size_t emit_forward(struct emitter *out, uint32_t word)
{
	emit(out, word);
	return out->stub->size - A64_SIZE;
}

static inline void emit_label(struct emitter *out, size_t from)
{
	const uint32_t words = (uint32_t)(out->stub->size - from) / A64_SIZE;
	uint32_t word;

	if (out->error)
		return;
	word = a64_read(out->stub->code + from);
	word |= word == A64_B ? words : words << 5;
	memcpy(out->stub->code + from, &word, A64_SIZE);
}

static inline void emit_constant(struct emitter *out, uint32_t to, uint64_t value)
{
	emit(out, OP_MOVZ | (uint32_t)(uint16_t)value << 5 | to);
	for (uint32_t part = 1; part < 4; part++) {
		const uint32_t bits = (uint16_t)(value >> 16 * part);

		if (bits)
			emit(out, OP_MOVK | part << 21 | bits << 5 | to);
	}
}

/* @to = @from + @amount, of up to 24 bits. Either may be the stack pointer. No flag changes. */
static inline void emit_add(struct emitter *out, uint32_t to, uint32_t from, int64_t amount)
{
	const uint32_t opcode = amount < 0 ? OP_SUB : OP_ADD;
	const uint64_t size = amount < 0 ? -(uint64_t)amount : (uint64_t)amount;

	if (size >> 24)
		out->error = -EINVAL;
	emit(out, opcode | (uint32_t)(size & 0xfff) << 10 | from << 5 | to);
	if (size >> 12)
		emit(out, opcode | 1U << 22 | (uint32_t)(size >> 12 & 0xfff) << 10 | to << 5 | to);
}
