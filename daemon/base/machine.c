// SPDX-License-Identifier: GPL-2.0
#include "base/machine.h"

#include <endian.h>
#include <errno.h>

#include "base/macro.h"

/* The linker's name for this program's own header. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static const char *machine_name(uint16_t machine)
{
	static const char *const names[] = {
		[EM_386] = "i386",	  [EM_X86_64] = "x86-64", [EM_ARM] = "ARM",
		[EM_AARCH64] = "AArch64", [EM_RISCV] = "RISC-V",  [EM_PPC] = "PowerPC",
		[EM_PPC64] = "PowerPC64", [EM_S390] = "s390",	  [EM_MIPS] = "MIPS",
		[EM_SPARCV9] = "SPARC",	  [EM_BPF] = "BPF",	  [EM_LOONGARCH] = "LoongArch",
	};

	return (machine < ARRAY_SIZE(names) ? names[machine] : NULL) ?: "an unknown processor";
}

uint16_t machine_of(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_DATA] == ELFDATA2MSB ? be16toh(header->e_machine) :
							 le16toh(header->e_machine);
}

bool machine_is_foreign(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS32 ||
	       machine_of(header) != own_header.e_machine;
}

int machine_refuse(const Elf64_Ehdr *header, struct error *error)
{
	const uint16_t machine = machine_of(header);

	error_format(error, "", "a %s-bit ELF file for %s (machine %u) cannot be traced here",
		     header->e_ident[EI_CLASS] == ELFCLASS32 ? "32" : "64", machine_name(machine),
		     machine);
	error_remedy(error, "use a 64-bit build for %s", machine_name(own_header.e_machine));
	return -ENOEXEC;
}
