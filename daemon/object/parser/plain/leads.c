// SPDX-License-Identifier: GPL-2.0
/*
 * gcc 12 for AArch64 begins a function's unwind entry after its patchable no-ops. The function
 * itself begins where a symbol, a call or a jump leads into them.
 */
#include "object/parser/plain/layout.h"
#include "object/parser/records.h"

#define LEAD_MAX 4096

struct lead {
	uint64_t address; /* of the unwind entry; first, for compare_addresses() */
	struct unwind_entry *entry;
};

struct leads {
	const struct binary *binary;
	struct addresses records;   /* sorted */
	ARRAY(struct lead) entries; /* sorted */
};

static bool does_nothing(const struct binary *binary, uint64_t from, uint64_t to)
{
	struct instruction instruction;

	for (; from < to; from += instruction.length) {
		const struct bytes code = binary_code(binary, from);

		if (!binary->isa->decode->instruction(code.data, code.size, from, &instruction) ||
		    !(instruction.traits & (TRAIT_PADDING | TRAIT_LANDING)))
			return false;
	}
	return true;
}

/* Of several ways in, the last is the one that every call passes. */
static void note_way_in(void *context, UNUSED uint64_t source, uint64_t target,
			enum reference_kind kind)
{
	const struct leads *leads = context;
	const size_t next = FIRST_AT_OR_AFTER(&leads->entries, target + 1);
	struct unwind_entry *entry;
	struct hook_code code;
	size_t after;

	if (kind == REFERENCE_ADDRESS || next == leads->entries.count)
		return;
	entry = leads->entries.items[next].entry;
	if (entry->address - target > LEAD_MAX ||
	    (entry->lead && entry->address - target >= entry->lead))
		return;
	code = code_at(leads->binary, target, entry->address - target);
	after = FIRST_AT_OR_AFTER(&leads->records,
				  leads->binary->isa->hook->skip_landing(&code) + 1);
	if (after && entry->address - leads->records.items[after - 1] <= LEAD_MAX &&
	    does_nothing(leads->binary, MIN(target, leads->records.items[after - 1]),
			 entry->address))
		entry->lead = (uint16_t)(entry->address - target);
}

static void find_ways_in(const struct layout *layout, struct leads *leads)
{
	const struct binary *binary = layout->binary;

	for (size_t i = 0; i < binary->symbols.count; i++) {
		const GElf_Sym *symbol = &binary->symbols.items[i].entry;

		if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF)
			note_way_in(leads, 0, symbol->st_value, REFERENCE_CALL);
	}
	for (size_t i = 0; i < layout->texts.count; i++) {
		const struct extent *text = &layout->texts.items[i];

		binary->isa->decode->scan_far(binary_code(binary, text->address).data, text->size,
					      text->address, note_way_in, leads);
	}
}

int layout_find_leads(struct layout *layout)
{
	struct leads leads = { .binary = layout->binary };
	int r = 0;

	if (layout->binary->isa->hook->unwinding_starts_late)
		r = records_read(layout->binary, PATCHABLE_RECORDS, &leads.records);
	for (size_t i = 0; r == 0 && leads.records.count && i < layout->unwind.count; i++) {
		struct unwind_entry *entry = &layout->unwind.items[i];

		r = ARRAY_PUSH(&leads.entries, (struct lead){ entry->address, entry });
	}
	if (r == 0 && leads.entries.count) {
		SORT(&leads.records, compare_addresses);
		SORT(&leads.entries, compare_addresses);
		find_ways_in(layout, &leads);
	}
	free(leads.records.items);
	free(leads.entries.items);
	return r;
}
