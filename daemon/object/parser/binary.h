/* SPDX-License-Identifier: GPL-2.0 */
/* The file under examination. What is read from it lasts until the child ends. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "arch/isa.h"
#include "base/array.h"
#include "base/error.h"
#include "object/object.h"

struct bytes {
	const uint8_t *data;
	size_t size;
};

struct section {
	Elf_Scn *scn;
	const char *name;
	GElf_Shdr header;
};

struct symbol {
	const char *name; /* never empty */
	GElf_Sym entry;
	const char *file; /* the source of a static one, or NULL */
	bool is_veneer;	  /* then it is no function, and has no type here */
};

struct relocation {
	uint64_t address; /* first, for compare_addresses() */
	uint64_t value;	  /* what it stores if the load bias is 0 and nothing is interposed */
	const char *symbol;
	enum relocation_kind kind;
};

struct binary {
	const struct isa *isa;
	Elf *elf;
	Elf *debug;	      /* its separate debug file, or NULL */
	Dwarf *dwarf;	      /* see debug_dwarf() */
	struct strings notes; /* for the user */
	const char *label;    /* the file's name without its directory */
	struct bytes file;
	ARRAY(struct segment) segments;
	ARRAY(struct section) sections;
	ARRAY(struct symbol) symbols;	      /* of both tables, defined or not */
	ARRAY(struct relocation) relocations; /* after binary_read_relocations() */
};

int binary_open(int fd, const char *label, struct binary *binary, struct error *error);

/* Add the symbol @table of @elf. Returns 0, -ENOEXEC or -ENOMEM. */
int binary_add_symbols(struct binary *binary, Elf *elf, Elf_Scn *table);

static inline bool symbol_is_ifunc(const struct symbol *symbol)
{
	return GELF_ST_TYPE(symbol->entry.st_info) == STT_GNU_IFUNC &&
	       symbol->entry.st_shndx != SHN_UNDEF;
}

/* The first section of that name, or NULL. */
const struct section *binary_section(const struct binary *binary, const char *name);

/* Empty for NULL, and for a section that takes no room in the file. */
struct bytes binary_contents(const struct binary *binary, const struct section *section);

/* From @address to the end of its executable segment; empty if it lies in none. */
struct bytes binary_code(const struct binary *binary, uint64_t address);

int binary_read_relocations(struct binary *binary);

/* The dynamic relocation of the word at @address, or NULL. */
const struct relocation *binary_relocation(const struct binary *binary, uint64_t address);

/* For arrays of structures that begin with a 64-bit address. */
int compare_addresses(const void *a, const void *b);
size_t first_at_or_after(const void *items, size_t count, size_t item_size, uint64_t address);

#define SORT(array, compare)                                                               \
	((array)->count ?                                                                  \
		 qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) : \
		 (void)0)
#define FIRST_AT_OR_AFTER(array, address) \
	first_at_or_after((array)->items, (array)->count, sizeof(*(array)->items), address)
