// SPDX-License-Identifier: GPL-2.0
#include "object/parser/debug.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <string.h>

#define UNPACKED_MAX (128U << 20)

static Elf *open_elf(int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	return elf && elf_kind(elf) == ELF_K_ELF ? elf : NULL;
}

int debug_check(const struct binary *binary, int fd, struct error *error)
{
	Elf *elf = open_elf(fd);
	const void *wanted, *found;
	const ssize_t length = dwelf_elf_gnu_build_id(binary->elf, &wanted);
	size_t size = 0;
	const char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
	GElf_Word crc;

	if (!bytes || !elf_nextscn(elf, NULL))
		return error_set(error, -ENOEXEC, "", "it is truncated, or not an ELF file");
	/* A build id outlasts the packing of sections, which changes the checksum. */
	if (length > 0 && (dwelf_elf_gnu_build_id(elf, &found) != length ||
			   memcmp(wanted, found, (size_t)length) != 0))
		return error_set(error, -ENOEXEC, "",
				 "it is of another build (the build id differs)");
	if (length <= 0 && (!dwelf_elf_gnu_debuglink(binary->elf, &crc) ||
			    crc != lzma_crc32((const uint8_t *)bytes, size, 0)))
		return error_set(error, -ENOEXEC, "",
				 "it is of another build (the checksum differs)");
	return 0;
}

static Elf *unpack_mini(struct binary *binary)
{
	const struct bytes packed =
		binary_contents(binary, binary_section(binary, ".gnu_debugdata"));
	/* Only the pages that get written take memory. */
	CLEANUP(free) uint8_t *bytes = packed.size ? malloc(UNPACKED_MAX) : NULL;
	uint64_t limit = UNPACKED_MAX;
	size_t read = 0, size = 0;

	if (!bytes)
		return NULL;
	if (lzma_stream_buffer_decode(&limit, 0, NULL, packed.data, &read, packed.size, bytes,
				      &size, UNPACKED_MAX) == LZMA_OK)
		return elf_memory((char *)TAKE_PTR(bytes), size);
	strings_addf(&binary->notes, "the MiniDebugInfo of %s is corrupt or too large",
		     binary->label);
	return NULL;
}

int debug_load(struct binary *binary, int fd)
{
	Elf *elf = fd >= 0 ? open_elf(fd) : unpack_mini(binary);
	GElf_Shdr header;

	binary->debug = fd >= 0 ? elf : NULL;
	for (Elf_Scn *scn = NULL; elf && (scn = elf_nextscn(elf, scn));)
		if (gelf_getshdr(scn, &header) && header.sh_type == SHT_SYMTAB &&
		    binary_add_symbols(binary, elf, scn) == -ENOMEM)
			return -ENOMEM;
	return 0;
}

uint64_t debug_size(const struct binary *binary, bool *packed)
{
	Elf *elf = binary->debug ?: binary->elf;
	uint64_t size = 0;
	size_t names = 0;

	*packed = false;
	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn));) {
		GElf_Shdr header;
		GElf_Chdr packing;
		const char *name =
			gelf_getshdr(scn, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

		if (!name || strncmp(name, ".debug_", strlen(".debug_")) != 0)
			continue;
		if (gelf_getchdr(scn, &packing)) {
			*packed = true;
			header.sh_size = packing.ch_size;
		}
		size += header.sh_size;
	}
	return size;
}

Dwarf *debug_dwarf(struct binary *binary)
{
	bool packed;

	if (binary->dwarf)
		return binary->dwarf;
	/* libdw unpacks every section at once. */
	if (debug_size(binary, &packed) <= UNPACKED_MAX || !packed)
		binary->dwarf = dwarf_begin_elf(binary->debug ?: binary->elf, DWARF_C_READ, NULL);
	return binary->dwarf;
}
