// SPDX-License-Identifier: GPL-2.0
#include "arch/x86_64/ops.h"

#include <Zydis/Zydis.h>
#include <elf.h>

static enum relocation_kind linkage_relocation_kind(uint32_t type)
{
	switch (type) {
	case R_X86_64_RELATIVE:
		return RELOCATION_RELATIVE;
	case R_X86_64_IRELATIVE:
		return RELOCATION_IFUNC;
	case R_X86_64_64:
		return RELOCATION_ABSOLUTE;
	case R_X86_64_GLOB_DAT:
	case R_X86_64_JUMP_SLOT:
		return RELOCATION_IMPORT;
	default:
		return RELOCATION_OTHER;
	}
}

static size_t linkage_references(const uint8_t *code, size_t size, uint64_t address,
				 uint64_t *found, size_t most)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	const ZydisDecodedOperand *source = &operands[1];
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;
	size_t count = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (size_t at = 0; at < size && count < most; at += instruction.length) {
		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code + at, size - at, &instruction,
						       operands)))
			break;
		if (instruction.operand_count_visible != 2)
			continue;
		if (source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    source->mem.base == ZYDIS_REGISTER_RIP)
			found[count++] = address + at + instruction.length +
					 (uint64_t)source->mem.disp.value;
		else if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
			 instruction.mnemonic == ZYDIS_MNEMONIC_MOV)
			found[count++] = source->imm.value.u;
	}
	return count;
}

const struct linkage_ops x86_64_linkage_ops = {
	.relocation_kind = linkage_relocation_kind,
	.references = linkage_references,
};
