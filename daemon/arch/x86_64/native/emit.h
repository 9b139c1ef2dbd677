/* SPDX-License-Identifier: GPL-2.0 */
/* Writing x86-64 code into a stub. The first failure sticks, so callers check once at the end. */
#pragma once

#include <errno.h>
#include <string.h>

#include "arch/stub.h"
#include "arch/x86_64/window.h"

#define OPCODE_SHORT_JCC 0x70

struct emitter {
	struct stub *stub;
	uint64_t address; /* of the stub */
	int error;
};

static inline void emit_bytes(struct emitter *out, const void *bytes, size_t size)
{
	if (out->stub->size + size > STUB_MAX) {
		out->error = -EINVAL;
		return;
	}
	memcpy(out->stub->code + out->stub->size, bytes, size);
	out->stub->size += size;
}

#define EMIT(out, ...) \
	emit_bytes(out, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void emit_u32(struct emitter *out, uint32_t value)
{
	emit_bytes(out, &value, sizeof(value));
}

/* A displacement to @target, in an instruction that ends @after bytes after it. */
static inline void emit_relative(struct emitter *out, uint64_t target, size_t after)
{
	const int64_t distance = (int64_t)(target - (out->address + out->stub->size + 4 + after));

	if (distance != (int32_t)distance)
		out->error = -ERANGE;
	emit_u32(out, (uint32_t)distance);
}

static inline void emit_branch(struct emitter *out, uint8_t opcode, uint64_t target)
{
	EMIT(out, opcode);
	emit_relative(out, target, 0);
}

/* A short jump forward. Returns what to give emit_label(). */
static inline size_t emit_forward(struct emitter *out, uint8_t opcode)
{
	EMIT(out, opcode, 0);
	return out->stub->size;
}

static inline void emit_label(struct emitter *out, size_t jump)
{
	const size_t distance = out->stub->size - jump;

	if (distance > INT8_MAX)
		out->error = -EINVAL;
	if (!out->error)
		out->stub->code[jump - 1] = (uint8_t)distance;
}
