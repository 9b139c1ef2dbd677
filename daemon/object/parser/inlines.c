// SPDX-License-Identifier: GPL-2.0
#include "object/parser/inlines.h"

#include <dwarf.h>
#include <string.h>

#include "base/map.h"
#include "object/parser/debug.h"
#include "object/parser/names.h"

#define WALKED_MAX (64U << 20) /* bytes of DWARF */
#define DEPTH_MAX 256
#define HOSTS_MAX 16

/* A function of the source. Each unit describes a global one anew, so those go by name. */
struct source {
	const char *name;
	uint64_t address; /* of its first host */
	const char *hosts[HOSTS_MAX];
	size_t n_hosts;
	bool selected;
};

struct host {
	const char *name;
	uint64_t address;
};

struct walk {
	const struct binary *binary;
	const struct catalog *selected;
	struct source **source_of; /* for each of them */
	struct map sources;
};

static const char *die_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)) ?:
		       dwarf_diename(die);
}

static int get_source(struct walk *walk, Dwarf_Die *die, struct source **source)
{
	const char *name = die_name(die);
	Dwarf_Attribute attribute;
	Dwarf_Die origin = *die;
	uint64_t key;

	*source = NULL;
	if (!name || !*name)
		return 0;
	for (int i = 0; i < DEPTH_MAX && dwarf_attr(&origin, DW_AT_abstract_origin, &attribute);
	     i++)
		if (!dwarf_formref_die(&attribute, &origin))
			return 0;
	key = dwarf_hasattr_integrate(die, DW_AT_external) ? hash_bytes(name, strlen(name)) :
							     (uintptr_t)origin.addr;
	*source = map_get(&walk->sources, key);
	if (*source)
		return 0;
	*source = calloc(1, sizeof(**source));
	if (!*source)
		return -ENOMEM;
	(*source)->name = name;
	return map_put(&walk->sources, key, *source);
}

/* @host gets no name if the function has no code, as when the linker discarded it. */
static int visit_function(struct walk *walk, Dwarf_Die *die, struct host *host)
{
	Dwarf_Addr base, start, end;

	*host = (struct host){};
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		const size_t at = FIRST_AT_OR_AFTER(walk->selected, start);

		if (start <= 1 || !binary_code(walk->binary, start).size)
			continue;
		*host = (struct host){ die_name(die), start };
		if (at < walk->selected->count && walk->selected->items[at].address == start &&
		    get_source(walk, die, &walk->source_of[at]) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int visit_copy(struct walk *walk, Dwarf_Die *die, const struct host *host)
{
	struct source *source = NULL;
	const int r = host->name ? get_source(walk, die, &source) : 0;

	if (r < 0 || !source || source->n_hosts == HOSTS_MAX)
		return r;
	for (size_t i = 0; i < source->n_hosts; i++)
		if (strcmp(source->hosts[i], host->name) == 0)
			return 0;
	source->address = source->address ?: host->address;
	source->hosts[source->n_hosts++] = host->name;
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static int visit_children(struct walk *walk, Dwarf_Die *parent, const struct host *outer, int depth)
{
	Dwarf_Die die;
	int r = 0;

	if (depth == DEPTH_MAX || dwarf_child(parent, &die) != 0)
		return 0;
	do {
		struct host host = *outer;

		if (dwarf_tag(&die) == DW_TAG_subprogram)
			r = visit_function(walk, &die, &host);
		else if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
			r = visit_copy(walk, &die, &host);
		r = r ?: visit_children(walk, &die, &host, depth + 1);
	} while (r == 0 && dwarf_siblingof(&die, &die) == 0);
	return r;
}

static int name_hosts(const struct source *source, struct strings *names)
{
	for (size_t i = 0; i < source->n_hosts; i++) {
		CLEANUP(free) char *name = name_display(source->hosts[i]);

		if (!name || strings_add(names, name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_others(const struct walk *walk, struct catalog *others)
{
	MAP_FOREACH(entry, &walk->sources) {
		struct source *source = entry->value;
		const struct candidate candidate = { .address = source->address,
						     .names = &source->name,
						     .n_names = 1 };

		if (source->selected || !source->n_hosts)
			continue;
		if (ARRAY_PUSH(others, candidate) < 0 ||
		    name_hosts(source, &others->items[others->count - 1].inlined_into) < 0)
			return -ENOMEM;
	}
	return 0;
}

int inlines_find(struct binary *binary, struct catalog *selected, struct catalog *others)
{
	CLEANUP(free)
	struct source **source_of = calloc(selected->count + 1, sizeof(struct source *));
	struct walk walk = { .binary = binary, .selected = selected, .source_of = source_of };
	Dwarf_CU *cursor = NULL;
	Dwarf_Die unit;
	bool packed;
	int r = source_of ? 0 : -ENOMEM;

	if (debug_size(binary, &packed) > WALKED_MAX)
		return selected->count ?
			       strings_addf(
				       &binary->notes,
				       "%s has over %u MB of DWARF, so counts that inlining makes partial are not marked",
				       binary->label, WALKED_MAX >> 20) :
			       0;
	while (r == 0 && debug_dwarf(binary) &&
	       dwarf_get_units(binary->dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0)
		r = unit.addr ? visit_children(&walk, &unit, &(struct host){}, 0) : 0;
	for (size_t i = 0; r == 0 && i < selected->count; i++) {
		if (!source_of[i] || selected->items[i].inlined)
			continue;
		source_of[i]->selected = true;
		r = name_hosts(source_of[i], &selected->items[i].inlined_into);
	}
	return r == 0 && others ? add_others(&walk, others) : r;
}
