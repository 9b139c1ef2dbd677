// SPDX-License-Identifier: GPL-2.0
/* What instructions do to registers, and so where an indirect jump gets its target. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "arch/x86_64/ops.h"

struct decoded {
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* It was decoded before, so it cannot fail. */
static void decode_fully(const uint8_t *code, const struct instruction *instruction,
			 struct decoded *decoded)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, instruction->length, &decoded->insn,
					       decoded->operands)))
		*decoded = (struct decoded){};
}

static uint64_t register_bit(ZydisRegister part)
{
	const ZydisRegister whole =
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ?
		       UINT64_C(1) << (whole - ZYDIS_REGISTER_RAX) :
		       0;
}

static uint64_t written_by(const struct decoded *decoded)
{
	uint64_t written = 0;

	for (size_t i = 0; i < decoded->insn.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			written |= register_bit(operand->reg.value);
	}
	return written;
}

uint64_t x86_64_instruction_written_registers(const uint8_t *code,
					      const struct instruction *instruction)
{
	struct decoded decoded;

	decode_fully(code, instruction, &decoded);
	return written_by(&decoded);
}

bool x86_64_instruction_moves_stack(const uint8_t *code, const struct instruction *instruction)
{
	return x86_64_instruction_written_registers(code, instruction) &
	       register_bit(ZYDIS_REGISTER_RSP);
}

static struct indirect loaded_from(const ZydisDecodedOperand *operand)
{
	if (operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == sizeof(uint64_t))
		return (struct indirect){ .form = INDIRECT_TABLE,
					  .table = (uint64_t)operand->mem.disp.value };
	return (struct indirect){ .form = INDIRECT_POINTER };
}

/* What @setter, which does more than copy a register, leaves in its destination. */
static struct indirect set_by(const struct decoded *setter)
{
	const ZydisDecodedOperand *to = &setter->operands[0], *from = &setter->operands[1];

	switch (setter->insn.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
			return loaded_from(from);
		return (struct indirect){ .form = INDIRECT_POINTER };
	case ZYDIS_MNEMONIC_POP:
		return (struct indirect){ .form = INDIRECT_POINTER };
	case ZYDIS_MNEMONIC_ADD:
		return (struct indirect){ .form = INDIRECT_SUM,
					  .registers = register_bit(to->reg.value) |
						       (from->type == ZYDIS_OPERAND_TYPE_REGISTER ?
								register_bit(from->reg.value) :
								0) };
	case ZYDIS_MNEMONIC_LEA:
		if (from->mem.base == ZYDIS_REGISTER_RIP)
			return (struct indirect){ .form = INDIRECT_POINTER };
		if (from->mem.scale != 1 || from->mem.disp.value)
			break;
		return (struct indirect){ .form = INDIRECT_SUM,
					  .registers = register_bit(from->mem.base) |
						       register_bit(from->mem.index) };
	case ZYDIS_MNEMONIC_XOR:
		/* The C library guards its stored pointers with a secret of the thread. */
		if (from->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    from->mem.segment == ZYDIS_REGISTER_FS)
			return (struct indirect){ .form = INDIRECT_POINTER };
		break;
	default:
		if (setter->insn.meta.category == ZYDIS_CATEGORY_CMOV)
			return (struct indirect){ .form = INDIRECT_UNSEEN };
	}
	return (struct indirect){ .form = INDIRECT_OTHER };
}

struct indirect x86_64_indirect_trace(const uint8_t *code, const struct instruction *first,
				      const struct instruction *jump)
{
	struct decoded decoded;
	uint64_t wanted;

	decode_fully(code + (jump->address - first->address), jump, &decoded);
	if (decoded.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
		return loaded_from(&decoded.operands[0]);
	wanted = register_bit(decoded.operands[0].reg.value);
	for (const struct instruction *at = jump; at-- > first;) {
		decode_fully(code + (at->address - first->address), at, &decoded);
		if (!(written_by(&decoded) & wanted))
			continue;
		if (decoded.insn.mnemonic != ZYDIS_MNEMONIC_MOV ||
		    decoded.operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER)
			return set_by(&decoded);
		wanted = register_bit(decoded.operands[1].reg.value);
	}
	return (struct indirect){ .form = INDIRECT_UNSEEN };
}

bool x86_64_distance_table_read(const uint8_t *table, size_t size, uint64_t address, size_t index,
				uint64_t *target)
{
	int32_t distance;

	if (index >= size / sizeof(distance))
		return false;
	memcpy(&distance, table + index * sizeof(distance), sizeof(distance));
	*target = address + (uint64_t)(int64_t)distance;
	return true;
}
