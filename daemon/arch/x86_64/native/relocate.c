// SPDX-License-Identifier: GPL-2.0
#include "arch/x86_64/native/relocate.h"

#include <Zydis/Zydis.h>

#define MODRM_REG_MASK 0x38
#define MODRM_REG_JUMP (4 << 3)
#define RM_RSP 4
#define RM_RIP 5

static bool is_rip_relative(const ZydisDecodedInstruction *insn)
{
	return (insn->attributes & ZYDIS_ATTRIB_HAS_MODRM) && insn->raw.modrm.mod == 0 &&
	       (insn->raw.modrm.rm & 7) == RM_RIP;
}

static void emit_copy(struct emitter *out, const ZydisDecodedInstruction *insn, const uint8_t *code,
		      uint64_t next)
{
	const size_t after = insn->raw.disp.offset + sizeof(int32_t);

	if (!is_rip_relative(insn)) {
		emit_bytes(out, code, insn->length);
		return;
	}
	if (insn->address_width != 64)
		out->error = -EINVAL;
	emit_bytes(out, code, insn->raw.disp.offset);
	emit_relative(out, next + (uint64_t)insn->raw.disp.value, insn->length - after);
	emit_bytes(out, code + after, insn->length - after);
}

static bool operand_uses_rsp(const ZydisDecodedInstruction *insn)
{
	return insn->raw.modrm.rm == RM_RSP && !insn->raw.rex.B &&
	       (insn->raw.modrm.mod == 3 || insn->raw.sib.base == RM_RSP);
}

static void emit_call(struct emitter *out, const ZydisDecodedInstruction *insn, const uint8_t *code,
		      uint64_t next, bool return_pushed)
{
	uint8_t jump[ZYDIS_MAX_INSTRUCTION_LENGTH];

	if (!return_pushed) {
		EMIT(out, 0x68); /* push $low */
		emit_u32(out, (uint32_t)next);
		EMIT(out, 0xc7, 0x44, 0x24, 0x04); /* movl $high, 4(%rsp) */
		emit_u32(out, (uint32_t)(next >> 32));
	}
	if (insn->raw.imm[0].is_relative) {
		emit_branch(out, OPCODE_JUMP, next + insn->raw.imm[0].value.u);
		return;
	}
	if (insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || operand_uses_rsp(insn))
		out->error = -EINVAL;
	memcpy(jump, code, insn->length);
	jump[insn->raw.modrm.offset] =
		(code[insn->raw.modrm.offset] & ~MODRM_REG_MASK) | MODRM_REG_JUMP;
	emit_copy(out, insn, jump, next);
}

static void emit_conditional(struct emitter *out, const ZydisDecodedInstruction *insn,
			     const uint8_t *code, uint64_t target)
{
	const bool short_only = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
				(insn->opcode & 0xf0) != OPCODE_SHORT_JCC;

	if (insn->mnemonic == ZYDIS_MNEMONIC_XBEGIN) {
		out->error = -EINVAL;
	} else if (short_only) {
		/* jrcxz and loop: taken, they land on a long jump that is otherwise skipped. */
		emit_bytes(out, code, insn->length - 1U);
		EMIT(out, SHORT_JUMP_SIZE, OPCODE_SHORT_JUMP, JUMP_SIZE);
		emit_branch(out, OPCODE_JUMP, target);
	} else {
		EMIT(out, 0x0f);
		emit_branch(out, 0x80 | (insn->opcode & 0x0f), target);
	}
}

struct relocated relocate_instruction(struct emitter *out, const uint8_t *code, size_t size,
				      uint64_t address, bool return_pushed)
{
	ZydisDecodedInstruction insn;
	ZydisDecoder decoder;
	uint64_t next;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &insn))) {
		out->error = -EINVAL;
		return (struct relocated){ size, false };
	}
	next = address + insn.length;
	if (insn.mnemonic == ZYDIS_MNEMONIC_CALL)
		emit_call(out, &insn, code, next, return_pushed);
	else if (insn.raw.imm[0].is_relative && insn.mnemonic == ZYDIS_MNEMONIC_JMP)
		emit_branch(out, OPCODE_JUMP, next + insn.raw.imm[0].value.u);
	else if (insn.raw.imm[0].is_relative)
		emit_conditional(out, &insn, code, next + insn.raw.imm[0].value.u);
	else if (insn.mnemonic != ZYDIS_MNEMONIC_NOP)
		emit_copy(out, &insn, code, next);
	return (struct relocated){
		.length = insn.length,
		.falls_through = insn.mnemonic != ZYDIS_MNEMONIC_CALL &&
				 insn.mnemonic != ZYDIS_MNEMONIC_JMP &&
				 insn.mnemonic != ZYDIS_MNEMONIC_RET,
	};
}
