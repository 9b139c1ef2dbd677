// SPDX-License-Identifier: GPL-2.0
/* Sites from the sleds that xray_instr_map lists. */
#include <string.h>

#include "object/parser/finder.h"
#include "object/parser/sleds.h"
#include "object/parser/tail.h"

#define MAP_SECTION "xray_instr_map"
/* Earlier versions hold absolute addresses; this one, distances from the field itself. */
#define VERSION_RELATIVE 2

struct map_record {
	uint64_t sled;
	uint64_t function;
	uint8_t kind;
	uint8_t always_instrument;
	uint8_t version;
	uint8_t padding[13];
};

struct sled {
	uint64_t function; /* first, for compare_addresses() */
	uint64_t address;
	uint8_t kind;
	bool contested; /* the map gives some of its bytes to another sled too */
};

struct xray {
	const struct binary *binary;
	ARRAY(struct sled) sleds; /* by function, then by address */
	struct extents thunks;
};

static bool is_map(const struct section *section)
{
	return strcmp(section->name, MAP_SECTION) == 0;
}

static bool is_entry(const struct sled *sled)
{
	return sled_kind_is_entry(sled->kind);
}

static int check_map(struct bytes map, struct error *error)
{
	if (map.size % sizeof(struct map_record))
		return error_set(error, -ENOEXEC, "copy, install or build the file again",
				 "the ELF file is corrupt: " MAP_SECTION " ends inside a record");
	for (size_t at = 0; at < map.size; at += sizeof(struct map_record)) {
		const uint8_t version = map.data[at + offsetof(struct map_record, version)];

		if (version > VERSION_RELATIVE)
			return error_set(error, -ENOEXEC,
					 "update xtrace, or build the file with clang 19 or older",
					 MAP_SECTION
					 " has version %u, and only versions 0 to %d are known",
					 version, VERSION_RELATIVE);
	}
	return 0;
}

static int xray_detect(const struct binary *binary, uint32_t *origins, struct error *error)
{
	*origins = 0;
	for (size_t i = 0; i < binary->sections.count; i++) {
		const struct section *section = &binary->sections.items[i];
		const struct bytes map = binary_contents(binary, is_map(section) ? section : NULL);
		const int r = check_map(map, error);

		if (r < 0)
			return r;
		if (map.size)
			*origins = ORIGIN_BIT(ORIGIN_XRAY);
	}
	return 0;
}

/* The address that the field at @field, which holds @value, stands for. */
static uint64_t resolve(const struct binary *binary, uint8_t version, uint64_t field,
			uint64_t value)
{
	const struct relocation *relocation;

	if (version == VERSION_RELATIVE)
		return field + value;
	relocation = binary_relocation(binary, field);
	return relocation ? relocation->value : value;
}

static int read_map(struct xray *xray, const struct section *section)
{
	const struct bytes map = binary_contents(xray->binary, section);
	struct map_record record;

	for (size_t at = 0; at + sizeof(record) <= map.size; at += sizeof(record)) {
		const uint64_t here = section->header.sh_addr + at;
		struct sled sled = {};

		memcpy(&record, map.data + at, sizeof(record));
		sled.kind = record.kind;
		sled.address = resolve(xray->binary, record.version, here, record.sled);
		sled.function =
			resolve(xray->binary, record.version,
				here + offsetof(struct map_record, function), record.function);
		/* The records of a function that the linker discarded point at 0. */
		if (sled.kind == MAP_CUSTOM_EVENT || sled.kind == MAP_TYPED_EVENT ||
		    !sled.function || !binary_code(xray->binary, sled.function).size)
			continue;
		if (ARRAY_PUSH(&xray->sleds, sled) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_by_address(const void *a, const void *b)
{
	const struct sled *left = a, *right = b;

	return compare_addresses(&left->address, &right->address) ?: compare_addresses(a, b);
}

static int compare_by_function(const void *a, const void *b)
{
	return compare_addresses(a, b) ?: compare_by_address(a, b);
}

/* Folding identical code leaves equal records, which become one. Any other overlap is damage. */
static void settle_overlaps(struct xray *xray)
{
	size_t kept = 0;

	SORT(&xray->sleds, compare_by_address);
	for (size_t i = 0; i < xray->sleds.count; i++) {
		struct sled sled = xray->sleds.items[i];
		struct sled *last = kept ? &xray->sleds.items[kept - 1] : NULL;

		if (last && compare_by_address(last, &sled) == 0 &&
		    is_entry(last) == is_entry(&sled))
			continue;
		if (last && sled.address - last->address < xray->binary->isa->sled->size)
			last->contested = sled.contested = true;
		xray->sleds.items[kept++] = sled;
	}
	xray->sleds.count = kept;
	SORT(&xray->sleds, compare_by_function);
}

/* Without a symbol, a function is known to reach as far as its last sled before the next one. */
static int list_functions(const struct xray *xray, struct extents *extents)
{
	const struct sled *sleds = xray->sleds.items;

	for (size_t first = 0, end = 0; first < xray->sleds.count; first = end) {
		struct extent extent = { .address = sleds[first].function };
		uint64_t limit;

		while (end < xray->sleds.count && sleds[end].function == extent.address)
			end++;
		limit = end < xray->sleds.count ? sleds[end].function : ADDRESS_MAX;
		for (size_t i = first; i < end; i++)
			if (sleds[i].address >= extent.address && sleds[i].address < limit)
				extent.size = sleds[i].address + xray->binary->isa->sled->size -
					      extent.address;
		if (ARRAY_PUSH(extents, extent) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int xray_open(struct binary *binary, void **state, struct extents *extents,
		     struct error *error)
{
	struct xray *xray = calloc(1, sizeof(*xray));

	*state = xray;
	if (!xray || binary_read_relocations(binary) < 0 ||
	    tail_find_thunks(binary, &xray->thunks) < 0)
		return error_memory(error);
	xray->binary = binary;
	for (size_t i = 0; i < binary->sections.count; i++)
		if (is_map(&binary->sections.items[i]) &&
		    read_map(xray, &binary->sections.items[i]) < 0)
			return error_memory(error);
	settle_overlaps(xray);
	return list_functions(xray, extents) < 0 ? error_memory(error) : 0;
}

/* -EILSEQ if the bytes are not what they must be. */
static int add_sled(const struct xray *xray, const struct candidate *candidate,
		    const struct sled *sled, struct plan *plan)
{
	const struct bytes code = binary_code(xray->binary, sled->address);
	const struct listed_sled listed = { .function = sled->function,
					    .address = sled->address,
					    .kind = sled->kind };
	struct window window;
	struct site site;
	struct jump jump;

	if (sled->contested ||
	    sled_read(xray->binary->isa, &listed, code.data, code.size, &site, &window, &jump) < 0)
		return -EILSEQ;
	if (site.role == SITE_TAIL_UNKNOWN) {
		tail_trace(xray->binary, (struct extent){ candidate->address, candidate->size },
			   site.address, &jump);
		if (tail_resolve(xray->binary, &xray->thunks, &jump, plan, &site) < 0)
			return -ENOMEM;
	}
	return ARRAY_PUSH(&plan->sites, site) ?: ARRAY_PUSH(&plan->windows, window);
}

/* Keep the first @n_sites of @plan: the entry, or nothing. */
static int obstruct(struct plan *plan, enum obstacle obstacle, size_t n_sites)
{
	plan->obstacle = obstacle;
	plan->sites.count = plan->windows.count = n_sites;
	plan->tails.count = 0;
	return 0;
}

static int xray_plan(const void *state, const struct candidate *candidate, struct plan *plan)
{
	const struct xray *xray = state;
	const size_t first = FIRST_AT_OR_AFTER(&xray->sleds, candidate->address);
	const size_t end = FIRST_AT_OR_AFTER(&xray->sleds, candidate->address + 1);
	const struct sled *sleds = xray->sleds.items, *entry = NULL;
	int r;

	for (size_t i = first; i < end; i++) {
		if (!is_entry(&sleds[i]))
			continue;
		if (entry)
			return obstruct(plan, OBSTACLE_BAD_ENTRY_SLED, 0);
		entry = &sleds[i];
	}
	r = entry ? add_sled(xray, candidate, entry, plan) : 0;
	if (r < 0)
		return r == -EILSEQ ? obstruct(plan, OBSTACLE_BAD_ENTRY_SLED, 0) : r;
	plan->origin = entry ? ORIGIN_XRAY : ORIGIN_NONE;
	for (size_t i = first; i < end; i++) {
		r = &sleds[i] == entry ? 0 : add_sled(xray, candidate, &sleds[i], plan);
		if (r == -EILSEQ && !entry)
			return obstruct(plan, OBSTACLE_BAD_ENTRY_SLED, 0);
		if (r < 0)
			return r == -EILSEQ ? obstruct(plan, OBSTACLE_BAD_EXIT_SLED, 1) : r;
	}
	/* Attributes leave out the entry or the exits, and inline assembly can hold a return. */
	plan->incomplete = first < end;
	return 0;
}

const struct finder xray_finder = { .detect = xray_detect, .open = xray_open, .plan = xray_plan };
