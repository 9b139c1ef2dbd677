// SPDX-License-Identifier: GPL-2.0
#include "object/parser/embedded.h"

#include <dwarf.h>
#include <string.h>

#include "object/protocol.h"

#define NESTING_MAX 512

struct search {
	const struct binary *binary;
	const struct addresses *places;
	struct embedded_call *found; /* one for each place; no name if it is in no inlined code */
};

static const char *text_of(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;
	const char *text = dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));

	return text && *text && strnlen(text, TEXT_MAX) < TEXT_MAX ? text : NULL;
}

static struct embedded_call describe(Dwarf_Die *scope)
{
	struct embedded_call call = {
		.name = text_of(scope, DW_AT_linkage_name) ?: text_of(scope, DW_AT_name),
		.file = dwarf_decl_file(scope),
	};
	int line;

	if (call.file && strlen(call.file) >= TEXT_MAX)
		call.file = NULL;
	if (call.file && dwarf_decl_line(scope, &line) == 0 && line > 0)
		call.line = (uint32_t)line;
	return call;
}

/* Give the places in the inlined copy @scope to its function. Returns whether it has any. */
static bool claim(const struct search *search, Dwarf_Die *scope)
{
	const struct addresses *places = search->places;
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;
	bool any = false;

	while ((next = dwarf_ranges(scope, next, &base, &start, &end)) > 0) {
		for (size_t i = FIRST_AT_OR_AFTER(places, start);
		     i < places->count && places->items[i] < end; i++) {
			/* A range starts with an instruction, so decoding can begin there. */
			const struct hook_code code = code_at(search->binary, start, end - start);
			struct embedded_call call = describe(scope);

			if (search->binary->isa->hook->window(&code, places->items[i],
							      &call.window) < 0)
				continue;
			search->found[i] = call;
			start = call.window.address;
			any = true;
		}
	}
	return any;
}

/* Outer scopes come first, so the innermost one has the last word. */
static void visit(const struct search *search, Dwarf_Die *unit)
{
	Dwarf_Die path[NESTING_MAX];
	int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1;

	while (depth >= 0) {
		Dwarf_Die *entry = &path[depth];
		const int tag = dwarf_tag(entry);
		const bool enter = tag == DW_TAG_inlined_subroutine ?
					   claim(search, entry) :
					   tag == DW_TAG_subprogram || tag == DW_TAG_namespace ||
						   tag == DW_TAG_lexical_block;

		if (enter && depth + 1 < NESTING_MAX && dwarf_child(entry, entry + 1) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
}

/* gcc adds the call last of all, and the range of inlined code may well cover the prologue. */
static bool may_inline_calls(Dwarf_Die *unit)
{
	const char *producer = text_of(unit, DW_AT_producer);

	return producer && strncmp(producer, "GNU ", strlen("GNU ")) != 0;
}

int embedded_find(const struct binary *binary, Dwarf *dwarf, const struct addresses *places,
		  struct embedded_calls *calls)
{
	CLEANUP(free) struct embedded_call *found = calloc(places->count + 1, sizeof(*found));
	const struct search search = { binary, places, found };
	uint64_t taken = 0;
	Dwarf_CU *cursor = NULL;
	Dwarf_Die unit;

	if (!found)
		return -ENOMEM;
	while (dwarf && dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0)
		if (unit.addr && may_inline_calls(&unit))
			visit(&search, &unit);
	for (size_t i = 0; i < places->count; i++) {
		/* A call that is also on record is listed twice. */
		if (!found[i].name || found[i].window.address < taken)
			continue;
		taken = found[i].window.address + found[i].window.size;
		if (ARRAY_PUSH(calls, found[i]) < 0)
			return -ENOMEM;
	}
	return 0;
}
