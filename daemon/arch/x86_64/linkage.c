// SPDX-License-Identifier: GPL-2.0
#include "arch/linkage.h"

#include <elf.h>

const uint16_t linkage_machine = EM_X86_64;

enum relocation_kind linkage_relocation_kind(uint32_t type)
{
	switch (type) {
	case R_X86_64_RELATIVE:
		return RELOCATION_RELATIVE;
	case R_X86_64_64:
		return RELOCATION_ABSOLUTE;
	case R_X86_64_GLOB_DAT:
	case R_X86_64_JUMP_SLOT:
		return RELOCATION_IMPORT;
	default:
		return RELOCATION_OTHER;
	}
}
