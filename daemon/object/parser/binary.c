// SPDX-License-Identifier: GPL-2.0
#include "object/parser/binary.h"

#include <string.h>

#include "base/machine.h"
#include "object/protocol.h"

#define REMEDY_KIND "name a compiled program or a shared library"
#define REMEDY_DAMAGE "copy, install or build the file again"

static int truncated(const char *part, struct error *error)
{
	return error_set(error, -ENOEXEC, REMEDY_DAMAGE,
			 "the ELF file is truncated: it ends before %s does", part);
}

static int corrupt(const char *why, struct error *error)
{
	return error_set(error, -ENOEXEC, REMEDY_DAMAGE, "the ELF file is corrupt: %s",
			 why ?: "its headers cannot be read");
}

/* libelf gives one verdict on all of these, and a user needs to know which it was. */
static int check_header(int fd, Elf64_Ehdr *header, struct error *error)
{
	const ssize_t size = pread(fd, header, sizeof(*header), 0);
	const uint8_t *ident = header->e_ident;
	uint16_t machine;

	if (size < 0)
		return error_errno(error, -errno, "cannot read the file");
	if (size >= 2 && memcmp(ident, "#!", 2) == 0)
		return error_set(error, -ENOEXEC,
				 "name its interpreter, or the program that it starts",
				 "not an ELF file, but a script");
	if (size < SELFMAG || memcmp(ident, ELFMAG, SELFMAG) != 0)
		return error_set(error, -ENOEXEC, REMEDY_KIND, "not an ELF file");
	if ((size_t)size < sizeof(*header))
		return truncated("its header", error);

	machine = machine_of(header);
	if (ident[EI_CLASS] == ELFCLASS32 || !isa_for_machine(machine))
		return machine_refuse(header, error);
	if (ident[EI_CLASS] != ELFCLASS64 || machine != header->e_machine)
		return corrupt("its class or byte order is wrong", error);
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
		return error_set(error, -ENOEXEC, REMEDY_KIND, "this ELF file is %s",
				 header->e_type == ET_REL ? "not linked yet" :
							    "not a program or a library");
	return 0;
}

static bool in_file(const struct binary *binary, uint64_t offset, uint64_t size)
{
	return offset <= binary->file.size && size <= binary->file.size - offset;
}

static int read_segments(struct binary *binary, const Elf64_Ehdr *file, struct error *error)
{
	uint64_t end = 0;

	if (!in_file(binary, file->e_phoff, file->e_phnum * sizeof(Elf64_Phdr)))
		return truncated("its table of segments", error);
	for (int i = 0; i < file->e_phnum; i++) {
		GElf_Phdr header;

		if (!gelf_getphdr(binary->elf, i, &header))
			return corrupt(elf_errmsg(0), error);
		if (header.p_type != PT_LOAD || !header.p_memsz)
			continue;
		/* Linkers give a segment of zeros any offset. */
		if (!header.p_filesz)
			header.p_offset = MIN(header.p_offset, binary->file.size);
		if (!in_file(binary, header.p_offset, header.p_filesz))
			return truncated("a segment", error);
		if (header.p_vaddr < end || header.p_vaddr > ADDRESS_MAX ||
		    header.p_memsz > ADDRESS_MAX - header.p_vaddr ||
		    header.p_filesz > header.p_memsz)
			return corrupt("its segments overlap or are out of range", error);
		end = header.p_vaddr + header.p_memsz;
		if (ARRAY_PUSH(&binary->segments,
			       (struct segment){ header.p_vaddr, header.p_offset, header.p_filesz,
						 header.p_memsz, header.p_flags & PF_X }) < 0)
			return error_memory(error);
	}
	if (!binary->segments.count || binary->segments.count > SEGMENTS_MAX)
		return corrupt("it has no loadable segment, or too many", error);
	return 0;
}

static int read_sections(struct binary *binary, const Elf64_Ehdr *file, struct error *error)
{
	size_t names;

	if (!file->e_shoff)
		return 0;
	if (!in_file(binary, file->e_shoff, MAX(file->e_shnum, 1) * sizeof(Elf64_Shdr)))
		return truncated("its table of sections", error);
	if (elf_getshdrstrndx(binary->elf, &names) < 0)
		return corrupt(elf_errmsg(0), error);
	for (Elf_Scn *scn = elf_nextscn(binary->elf, NULL); scn;
	     scn = elf_nextscn(binary->elf, scn)) {
		struct section section = { .scn = scn };

		if (!gelf_getshdr(scn, &section.header))
			return corrupt(elf_errmsg(0), error);
		if (section.header.sh_type != SHT_NOBITS &&
		    !in_file(binary, section.header.sh_offset, section.header.sh_size))
			return truncated("a section", error);
		section.name = elf_strptr(binary->elf, names, section.header.sh_name);
		if (!section.name)
			return corrupt("a section has no name", error);
		if (ARRAY_PUSH(&binary->sections, section) < 0)
			return error_memory(error);
	}
	return 0;
}

/* NULL if it has none that can be used. */
static const char *symbol_name(Elf *elf, size_t strings, const GElf_Sym *entry)
{
	const char *name = elf_strptr(elf, strings, entry->st_name);

	return name && *name && strnlen(name, TEXT_MAX) < TEXT_MAX ? name : NULL;
}

static void mark_veneer(const struct linkage_ops *linkage, struct symbol *symbol)
{
	symbol->is_veneer = symbol->name && linkage->names_veneer &&
			    symbol->entry.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC) &&
			    linkage->names_veneer(symbol->name);
	if (symbol->is_veneer)
		symbol->entry.st_info = GELF_ST_INFO(STB_LOCAL, STT_NOTYPE);
}

int binary_add_symbols(struct binary *binary, Elf *elf, Elf_Scn *table)
{
	Elf_Data *data = elf_getdata(table, NULL);
	const char *file = NULL;
	struct symbol symbol;
	GElf_Shdr header;

	if (!data || !gelf_getshdr(table, &header))
		return -ENOEXEC;
	for (int i = 0; gelf_getsym(data, i, &symbol.entry); i++) {
		symbol.name = symbol_name(elf, header.sh_link, &symbol.entry);
		if (GELF_ST_TYPE(symbol.entry.st_info) == STT_FILE)
			file = symbol.name;
		/* A hidden symbol that the linker made local can stand after any file. */
		symbol.file =
			GELF_ST_BIND(symbol.entry.st_info) == STB_LOCAL && !symbol.entry.st_other ?
				file :
				NULL;
		mark_veneer(binary->isa->linkage, &symbol);
		if (symbol.name && ARRAY_PUSH(&binary->symbols, symbol) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_symbols(struct binary *binary, const struct section *table, struct error *error)
{
	const int r = binary_add_symbols(binary, binary->elf, table->scn);

	if (r == -ENOEXEC)
		return corrupt("a symbol table cannot be read", error);
	return r < 0 ? error_memory(error) : 0;
}

int binary_open(int fd, const char *label, struct binary *binary, struct error *error)
{
	Elf64_Ehdr header = {};
	int r = check_header(fd, &header, error);

	if (r < 0)
		return r;
	elf_version(EV_CURRENT);
	*binary = (struct binary){ .isa = isa_for_machine(header.e_machine),
				   .elf = elf_begin(fd, ELF_C_READ_MMAP, NULL),
				   .label = label };
	if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF)
		return corrupt(elf_errmsg(0), error);
	binary->file.data = (const uint8_t *)elf_rawfile(binary->elf, &binary->file.size);
	if (!binary->file.data)
		return corrupt(elf_errmsg(0), error);
	r = read_segments(binary, &header, error) ?: read_sections(binary, &header, error);
	for (size_t i = 0; r == 0 && i < binary->sections.count; i++) {
		const struct section *section = &binary->sections.items[i];

		if (section->header.sh_type == SHT_SYMTAB || section->header.sh_type == SHT_DYNSYM)
			r = read_symbols(binary, section, error);
	}
	return r;
}

const struct section *binary_section(const struct binary *binary, const char *name)
{
	for (size_t i = 0; i < binary->sections.count; i++)
		if (strcmp(binary->sections.items[i].name, name) == 0)
			return &binary->sections.items[i];
	return NULL;
}

struct bytes binary_contents(const struct binary *binary, const struct section *section)
{
	if (!section || section->header.sh_type == SHT_NOBITS)
		return (struct bytes){};
	return (struct bytes){ binary->file.data + section->header.sh_offset,
			       section->header.sh_size };
}

struct bytes binary_code(const struct binary *binary, uint64_t address)
{
	for (size_t i = 0; i < binary->segments.count; i++) {
		const struct segment *segment = &binary->segments.items[i];
		const uint64_t into = address - segment->address;

		if (segment->executable && into < segment->file_size)
			return (struct bytes){ binary->file.data + segment->offset + into,
					       segment->file_size - into };
	}
	return (struct bytes){};
}

static int read_relocation_table(struct binary *binary, const struct section *table)
{
	Elf_Scn *symbols = elf_getscn(binary->elf, table->header.sh_link);
	Elf_Data *data = elf_getdata(table->scn, NULL), *symbol_data = elf_getdata(symbols, NULL);
	GElf_Shdr symbols_header = {};
	GElf_Rela entry;

	gelf_getshdr(symbols, &symbols_header);
	for (int i = 0; gelf_getrela(data, i, &entry); i++) {
		struct relocation relocation = {
			.address = entry.r_offset,
			.value = (uint64_t)entry.r_addend,
			.kind = binary->isa->linkage->relocation_kind(GELF_R_TYPE(entry.r_info)),
		};
		GElf_Sym symbol;

		if (relocation.kind == RELOCATION_OTHER)
			continue;
		if (relocation.kind != RELOCATION_RELATIVE &&
		    gelf_getsym(symbol_data, (int)GELF_R_SYM(entry.r_info), &symbol)) {
			relocation.value += symbol.st_value;
			relocation.symbol =
				symbol_name(binary->elf, symbols_header.sh_link, &symbol);
		}
		if (ARRAY_PUSH(&binary->relocations, relocation) < 0)
			return -ENOMEM;
	}
	return 0;
}

int binary_read_relocations(struct binary *binary)
{
	if (binary->relocations.count)
		return 0;
	for (size_t i = 0; i < binary->sections.count; i++) {
		const struct section *section = &binary->sections.items[i];

		if (section->header.sh_type == SHT_RELA && (section->header.sh_flags & SHF_ALLOC) &&
		    read_relocation_table(binary, section) < 0)
			return -ENOMEM;
	}
	SORT(&binary->relocations, compare_addresses);
	return 0;
}

const struct relocation *binary_relocation(const struct binary *binary, uint64_t address)
{
	const size_t at = FIRST_AT_OR_AFTER(&binary->relocations, address);

	if (at == binary->relocations.count || binary->relocations.items[at].address != address)
		return NULL;
	return &binary->relocations.items[at];
}

int compare_addresses(const void *a, const void *b)
{
	const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

size_t first_at_or_after(const void *items, size_t count, size_t item_size, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (compare_addresses((const char *)items + middle * item_size, &address) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
