// SPDX-License-Identifier: GPL-2.0
/* The addresses of code that a file holds as data. */
#include <linux/rseq.h>
#include <string.h>

#include "object/parser/plain/layout.h"

#define WORD sizeof(uint64_t)
#define WORD_BITS 64
#define SECTION_RELR 19 /* SHT_RELR, which older headers lack */

static uint64_t word_at(const struct binary *binary, uint64_t address)
{
	const struct bytes bytes = loaded_bytes(binary, address);
	uint64_t word = 0;

	if (bytes.size >= WORD)
		memcpy(&word, bytes.data, WORD);
	return word;
}

static int note_relocation(struct layout *layout, uint64_t address, uint64_t value)
{
	layout_set(layout, layout->pointed, value);
	return address - layout->low < layout->span ? ARRAY_PUSH(&layout->relocated, address) : 0;
}

/* All kinds count, also those that binary_read_relocations() leaves out. */
static int read_relocations(struct layout *layout, struct bytes table)
{
	Elf64_Rela entry;

	for (size_t at = 0; at + sizeof(entry) <= table.size; at += sizeof(entry)) {
		memcpy(&entry, table.data + at, sizeof(entry));
		if (note_relocation(layout, entry.r_offset,
				    ELF64_R_SYM(entry.r_info) ? 0 : (uint64_t)entry.r_addend) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* An even word is an address. An odd one is a bitmap of the words that follow the last. */
static int read_packed_relocations(struct layout *layout, struct bytes table)
{
	uint64_t next = 0, entry;

	for (size_t at = 0; at + WORD <= table.size; at += WORD) {
		uint64_t address, bits;

		memcpy(&entry, table.data + at, WORD);
		address = entry & 1 ? next : entry;
		bits = entry & 1 ? entry >> 1 : 1;
		next = address + (entry & 1 ? WORD_BITS - 1 : 1) * WORD;
		for (; bits; bits >>= 1, address += WORD)
			if ((bits & 1) &&
			    note_relocation(layout, address, word_at(layout->binary, address)) < 0)
				return -ENOMEM;
	}
	return 0;
}

/* Without relocations, any aligned word may be a pointer. */
static void read_words(struct layout *layout, struct bytes data, uint64_t address)
{
	uint64_t word;

	for (size_t at = -address % WORD; at + WORD <= data.size; at += WORD) {
		memcpy(&word, data.data + at, WORD);
		layout_set(layout, layout->pointed, word);
	}
}

/* The same goes for a constant in code. Those within a function are found when it is decoded. */
static void read_constants(struct layout *layout, struct bytes code)
{
	uint32_t constant;

	for (size_t at = 0; at + sizeof(constant) <= code.size; at++) {
		memcpy(&constant, code.data + at, sizeof(constant));
		if (layout_test(layout, layout->starts, constant))
			layout_set(layout, layout->pointed, constant);
	}
}

static void read_restartable_sequences(struct layout *layout, const struct section *section)
{
	const size_t size = binary_contents(layout->binary, section).size;

	for (size_t at = 0; at + sizeof(struct rseq_cs) <= size; at += sizeof(struct rseq_cs)) {
		const uint64_t field =
			section->header.sh_addr + at + offsetof(struct rseq_cs, start_ip);
		const struct relocation *relocation = binary_relocation(layout->binary, field);
		struct piece *piece = piece_at(layout, relocation ? relocation->value :
								    word_at(layout->binary, field));

		if (piece)
			piece->restartable = true;
	}
}

static int read_section(struct layout *layout, const struct section *section)
{
	const struct bytes contents = binary_contents(layout->binary, section);
	const GElf_Shdr *header = &section->header;

	if (!(header->sh_flags & SHF_ALLOC))
		return 0;
	if (header->sh_type == SHT_RELA)
		return read_relocations(layout, contents);
	if (header->sh_type == SECTION_RELR)
		return read_packed_relocations(layout, contents);
	if (strcmp(section->name, "__rseq_cs") == 0)
		read_restartable_sequences(layout, section);
	if (layout->fixed && (header->sh_flags & SHF_EXECINSTR))
		read_constants(layout, contents);
	else if (layout->fixed && strncmp(section->name, ".eh_frame", strlen(".eh_frame")) != 0)
		read_words(layout, contents, header->sh_addr);
	return 0;
}

int layout_find_pointers(struct layout *layout)
{
	const struct binary *binary = layout->binary;

	layout_set(layout, layout->pointed, layout->entry_point);
	for (size_t i = 0; i < binary->sections.count; i++)
		if (read_section(layout, &binary->sections.items[i]) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < binary->relocations.count; i++)
		if (binary->relocations.items[i].kind == RELOCATION_ABSOLUTE)
			layout_set(layout, layout->pointed, binary->relocations.items[i].value);
	SORT(&layout->relocated, compare_addresses);
	return 0;
}
