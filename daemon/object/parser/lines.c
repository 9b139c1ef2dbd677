// SPDX-License-Identifier: GPL-2.0
/* Source positions. Only the line tables of units that hold a wanted function are read. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "object/parser/catalog.h"
#include "object/parser/debug.h"
#include "object/protocol.h"

static bool unit_is_wanted(Dwarf_Die *unit, const struct catalog *catalog)
{
	Dwarf_Addr base, start, end;
	ptrdiff_t next = 0;

	while ((next = dwarf_ranges(unit, next, &base, &start, &end)) > 0) {
		const size_t at = FIRST_AT_OR_AFTER(catalog, start);

		/* Linkers move the code that they discard to address 0 or 1. */
		if (start > 1 && at < catalog->count && catalog->items[at].address < end)
			return true;
	}
	return false;
}

/* @file may be relative to the directory in which its @unit was compiled. NULL if unusable. */
static const char *full_path(Dwarf_Die *unit, const char *file)
{
	Dwarf_Attribute attribute;
	const char *directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	char *joined;

	if (!file || !*file)
		return NULL;
	if (*file != '/' && directory && *directory == '/' &&
	    asprintf(&joined, "%s/%s", directory, file) >= 0)
		file = joined;
	return strlen(file) <= TEXT_MAX ? file : NULL;
}

/*
 * The first row at a function's address is the line on which its body opens. Later rows there can
 * belong to inlined code.
 */
static void apply_row(Dwarf_Die *unit, Dwarf_Line *row, struct catalog *catalog)
{
	struct candidate *candidate;
	Dwarf_Addr address;
	bool ends;
	size_t at;
	int line;

	if (dwarf_lineaddr(row, &address) < 0)
		return;
	at = FIRST_AT_OR_AFTER(catalog, address);
	if (at == catalog->count)
		return;
	candidate = &catalog->items[at];
	if (candidate->address != address || candidate->line ||
	    dwarf_lineendsequence(row, &ends) < 0 || ends || dwarf_lineno(row, &line) < 0 ||
	    line <= 0)
		return;
	candidate->file = full_path(unit, dwarf_linesrc(row, NULL, NULL));
	candidate->line = candidate->file ? (uint32_t)line : 0;
}

void catalog_find_lines(struct binary *binary, struct catalog *catalog)
{
	Dwarf *dwarf = catalog->count ? debug_dwarf(binary) : NULL;
	Dwarf_CU *cursor = NULL;
	Dwarf_Die unit;

	while (dwarf && dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0) {
		Dwarf_Lines *rows;
		size_t count;

		if (!unit.addr || !unit_is_wanted(&unit, catalog) ||
		    dwarf_getsrclines(&unit, &rows, &count) < 0)
			continue;
		for (size_t i = 0; i < count; i++)
			apply_row(&unit, dwarf_onesrcline(rows, i), catalog);
	}
}
