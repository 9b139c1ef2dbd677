// SPDX-License-Identifier: GPL-2.0
#include "arch/x86_64/ops.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#define SLED_SIZE 11
#define SHORT_JUMP_SIZE 2
#define CONDITION_MASK 0x0f
/* endbr64 and the load of an index can come before the jump. */
#define PLT_INSTRUCTIONS_MAX 3

/* Reads instructions one after another. */
struct cursor {
	const uint8_t *code;
	size_t size;
	size_t offset; /* of the end of @instruction */
	ZydisDecodedInstruction instruction;
};

static bool advance(struct cursor *cursor)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (cursor->offset >= cursor->size ||
	    ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, cursor->code + cursor->offset,
						      cursor->size - cursor->offset,
						      &cursor->instruction)))
		return false;
	cursor->offset += cursor->instruction.length;
	return true;
}

/* Jcc proper: loop and jrcxz test a register, which a site's condition cannot express. */
static bool is_jump_on_flags(const ZydisDecodedInstruction *instruction)
{
	const uint8_t row = instruction->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70;

	return instruction->meta.category == ZYDIS_CATEGORY_COND_BR &&
	       (instruction->opcode & ~CONDITION_MASK) == row;
}

static bool is_rip_relative(const ZydisDecodedInstruction *instruction)
{
	return (instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE) &&
	       instruction->address_width == 64 &&
	       !(instruction->attributes &
		 (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS));
}

/* Describe the instruction just read, if it is a jump. @address is that of cursor.code. */
static bool read_jump(const struct cursor *cursor, uint64_t address, struct jump *jump)
{
	const ZydisDecodedInstruction *instruction = &cursor->instruction;
	const uint64_t next = address + cursor->offset;

	*jump = (struct jump){ .form = JUMP_COMPUTED, .condition = SITE_ALWAYS };
	if (is_jump_on_flags(instruction))
		jump->condition = 1 + (instruction->opcode & CONDITION_MASK);
	else if (instruction->mnemonic != ZYDIS_MNEMONIC_JMP ||
		 instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return false;

	if (instruction->raw.imm[0].is_relative) {
		jump->form = JUMP_DIRECT;
		jump->target = next + (uint64_t)instruction->raw.imm[0].value.s;
	} else if (is_rip_relative(instruction)) {
		jump->form = JUMP_SLOT;
		jump->target = next + (uint64_t)instruction->raw.disp.value;
	}
	return true;
}

static bool is_skip(const struct cursor *cursor)
{
	struct jump jump;

	return cursor->offset == SHORT_JUMP_SIZE && read_jump(cursor, 0, &jump) &&
	       jump.form == JUMP_DIRECT && jump.condition == SITE_ALWAYS &&
	       jump.target == SLED_SIZE;
}

static bool is_return(const ZydisDecodedInstruction *instruction)
{
	return instruction->mnemonic == ZYDIS_MNEMONIC_RET &&
	       instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR;
}

static int sled_decode(const uint8_t *code, size_t size, uint64_t address, enum sled_form *form,
		       struct window *window)
{
	struct cursor cursor = { .code = code, .size = size };

	if (!advance(&cursor) || cursor.offset > SLED_SIZE)
		return -EILSEQ;
	if (is_skip(&cursor))
		*form = SLED_SKIP;
	else if (is_return(&cursor.instruction))
		*form = SLED_RETURN;
	else
		return -EILSEQ;
	*window = (struct window){ .address = address,
				   .kind = WINDOW_SLED,
				   .code_size = (uint8_t)cursor.offset,
				   .size = SLED_SIZE };

	/* The no-ops after a return of several bytes reach past the window. */
	while (cursor.offset < SLED_SIZE)
		if (!advance(&cursor) || cursor.instruction.mnemonic != ZYDIS_MNEMONIC_NOP)
			return -EILSEQ;
	if (*form == SLED_SKIP && cursor.offset != SLED_SIZE)
		return -EILSEQ;
	memcpy(window->bytes, code, SLED_SIZE);
	return 0;
}

/*
 * Clang 13 and 14 put the sled before a conditional tail jump, so it also runs when the function
 * goes on. Clang 19 branches around the sled and an unconditional jump.
 */
static int sled_decode_tail(const uint8_t *code, size_t size, uint64_t address, struct jump *jump)
{
	struct cursor cursor = { .code = code, .size = size, .offset = SLED_SIZE };

	/* The assembler may pad a branch away from a boundary. */
	do {
		if (!advance(&cursor))
			return -EILSEQ;
	} while (cursor.instruction.mnemonic == ZYDIS_MNEMONIC_NOP &&
		 cursor.offset <= SLED_SIZE + WINDOW_MAX);
	return read_jump(&cursor, address, jump) ? 0 : -EILSEQ;
}

static int plt_decode(const uint8_t *code, size_t size, uint64_t address, uint64_t *slot)
{
	struct cursor cursor = { .code = code, .size = size };
	struct jump jump;

	for (int i = 0; i < PLT_INSTRUCTIONS_MAX && advance(&cursor); i++) {
		if (!read_jump(&cursor, address, &jump))
			continue;
		if (jump.form != JUMP_SLOT)
			break;
		*slot = jump.target;
		return 0;
	}
	return -EILSEQ;
}

const struct sled_ops x86_64_sled_ops = {
	.size = SLED_SIZE,
	.decode = sled_decode,
	.decode_tail = sled_decode_tail,
	.decode_plt = plt_decode,
};
