// SPDX-License-Identifier: GPL-2.0
#include "object/parser/profiling.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "object/parser/tail.h"

#define RECORDS "__mcount_loc"
/* Every entry of a procedure linkage table starts at a multiple of this. */
#define PLT_STEP 8
/* A sound file has a definition, a slot or two and a linkage entry for each routine. */
#define ROUTES_MAX 32

/* What a call to a profiling routine can name. */
struct route {
	uint64_t target;
	bool is_slot;
	enum function_origin origin;
};

struct routes {
	struct route items[ROUTES_MAX];
	size_t count;
};

static enum function_origin origin_of(const char *symbol)
{
	static const struct {
		const char *name;
		enum function_origin origin;
	} routines[] = {
		{ "mcount", ORIGIN_MCOUNT },
		{ "_mcount", ORIGIN_MCOUNT },
		{ "__mcount", ORIGIN_MCOUNT },
		{ "__fentry__", ORIGIN_FENTRY },
	};

	for (size_t i = 0; i < ARRAY_SIZE(routines); i++) {
		const size_t length = strlen(routines[i].name);

		if (strncmp(symbol, routines[i].name, length) == 0 &&
		    (!symbol[length] || symbol[length] == '@'))
			return routines[i].origin;
	}
	return ORIGIN_NONE;
}

static enum function_origin follow(const struct routes *routes, uint64_t target, bool is_slot)
{
	for (size_t i = 0; i < routes->count; i++)
		if (routes->items[i].target == target && routes->items[i].is_slot == is_slot)
			return routes->items[i].origin;
	return ORIGIN_NONE;
}

static void add_route(struct routes *routes, uint64_t target, bool is_slot,
		      enum function_origin origin)
{
	if (origin && target && routes->count < ROUTES_MAX && !follow(routes, target, is_slot))
		routes->items[routes->count++] = (struct route){ target, is_slot, origin };
}

/* Empty unless the segment is executable. */
static struct hook_code segment_code(const struct binary *binary, size_t index)
{
	return code_at(binary, binary->segments.items[index].address, UINT64_MAX);
}

static void add_definitions(const struct binary *binary, struct routes *routes)
{
	for (size_t i = 0; i < binary->symbols.count; i++) {
		const struct symbol *symbol = &binary->symbols.items[i];

		if (symbol->entry.st_shndx != SHN_UNDEF &&
		    GELF_ST_BIND(symbol->entry.st_info) != STB_LOCAL &&
		    binary_code(binary, symbol->entry.st_value).size)
			add_route(routes, symbol->entry.st_value, false, origin_of(symbol->name));
	}
	/* A static link can make them local, and stripping it leaves no name at all. */
	if (routes->count || binary_section(binary, ".gnu.version_r"))
		return;
	for (size_t i = 0; i < binary->segments.count; i++) {
		const struct hook_code code = segment_code(binary, i);

		add_route(routes, binary->isa->hook->find_routine(&code, false), false,
			  ORIGIN_MCOUNT);
		add_route(routes, binary->isa->hook->find_routine(&code, true), false,
			  ORIGIN_FENTRY);
	}
}

static void add_slots(const struct binary *binary, struct routes *routes)
{
	for (size_t i = 0; i < binary->relocations.count; i++) {
		const struct relocation *relocation = &binary->relocations.items[i];

		if (relocation->kind == RELOCATION_IMPORT && relocation->symbol)
			add_route(routes, relocation->address, true, origin_of(relocation->symbol));
		else if (relocation->kind == RELOCATION_RELATIVE)
			add_route(routes, relocation->address, true,
				  follow(routes, relocation->value, false));
	}
}

static void add_linkage(const struct binary *binary, const struct section *section,
			struct routes *routes)
{
	const struct hook_code code =
		code_at(binary, section->header.sh_addr, section->header.sh_size);
	uint64_t slot;

	for (size_t at = 0; at < code.size; at += PLT_STEP)
		if (binary->isa->sled->decode_plt(code.bytes + at, code.size - at,
						  code.address + at, &slot) == 0)
			add_route(routes, code.address + at, false, follow(routes, slot, true));
}

static enum function_origin follow_call(const struct binary *binary, const struct routes *routes,
					const struct hook_call *call)
{
	const enum function_origin origin = follow(routes, call->target, call->through_slot);

	if (origin || call->through_slot || !binary->isa->sled->decode_veneer)
		return origin;
	return follow(routes, tail_skip_veneers(binary, NULL, call->target), false);
}

/* Note the kinds of call in @origins, and list them in @places unless that is NULL. */
static int scan(const struct binary *binary, const struct routes *routes, uint32_t *origins,
		struct addresses *places)
{
	for (size_t i = 0; routes->count && i < binary->segments.count; i++) {
		const struct hook_code code = segment_code(binary, i);
		struct hook_call call;

		for (size_t offset = 0; binary->isa->hook->next_call(&code, &offset, &call);) {
			const enum function_origin origin = follow_call(binary, routes, &call);

			if (!origin)
				continue;
			*origins |= ORIGIN_BIT(origin);
			if (places && ARRAY_PUSH(places, call.address) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

/* Whether the unwind tables say that no frame has been built yet at @address. */
static bool is_before_prologue(const struct binary *binary, uint64_t address)
{
	Dwarf_CFI *tables = dwarf_getcfi_elf(binary->elf);
	Dwarf_Frame *frame = NULL;
	size_t count = 0;
	Dwarf_Op *rule;
	const bool before = tables && dwarf_cfi_addrframe(tables, address, &frame) == 0 &&
			    dwarf_frame_cfa(frame, &rule, &count) == 0 && count == 1 &&
			    rule->atom == DW_OP_bregx && rule->number2 <= sizeof(uint64_t);

	free(frame);
	dwarf_cfi_end(tables);
	return before;
}

/* A no-op names no routine, so the place of the first one tells which it stands for. */
static enum function_origin origin_of_records(const struct binary *binary)
{
	const struct bytes records = binary_contents(binary, binary_section(binary, RECORDS));
	uint64_t first;

	if (records.size < sizeof(first))
		return ORIGIN_MCOUNT;
	memcpy(&first, records.data, sizeof(first));
	return is_before_prologue(binary, first) ? ORIGIN_FENTRY : ORIGIN_MCOUNT;
}

uint32_t profiling_origins(const struct binary *binary)
{
	struct routes routes = {};
	uint32_t origins = 0;

	for (size_t i = 0; i < binary->symbols.count; i++) {
		const GElf_Sym *entry = &binary->symbols.items[i].entry;

		if (entry->st_shndx == SHN_UNDEF && GELF_ST_TYPE(entry->st_info) != STT_OBJECT)
			origins |= ORIGIN_BIT(origin_of(binary->symbols.items[i].name));
	}
	origins &= COMPILER_ORIGINS;
	if (origins)
		return origins;
	add_definitions(binary, &routes);
	scan(binary, &routes, &origins, NULL);
	if (!origins && records_exist(binary, RECORDS))
		return ORIGIN_BIT(origin_of_records(binary));
	return origins;
}

int profiling_find(const struct binary *binary, struct addresses *places)
{
	struct routes routes = {};
	uint32_t origins = 0;

	add_definitions(binary, &routes);
	add_slots(binary, &routes);
	for (size_t i = 0; i < binary->sections.count; i++)
		if (strncmp(binary->sections.items[i].name, ".plt", strlen(".plt")) == 0)
			add_linkage(binary, &binary->sections.items[i], &routes);
	if (scan(binary, &routes, &origins, places) < 0 ||
	    records_read(binary, RECORDS, places) < 0)
		return -ENOMEM;
	SORT(places, compare_addresses);
	return 0;
}
