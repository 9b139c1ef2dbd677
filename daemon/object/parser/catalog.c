// SPDX-License-Identifier: GPL-2.0
#include "object/parser/catalog.h"

#include <inttypes.h>
#include <string.h>

#include "object/parser/names.h"

#define RANK_IFUNC (1U << 5) /* after every name of its own */
#define VARIANTS_MAX 256     /* of one resolver */

/* One symbol's or one finder's word that a function is at an address. */
struct mention {
	uint64_t address; /* first, for compare_addresses() */
	uint64_t size;
	const char *name;  /* NULL from a finder */
	unsigned int rank; /* the lowest gives the preferred name */
	const char *file;
};

struct mentions {
	struct mention *items;
	size_t count;
	size_t capacity;
};

/* Prefer what a programmer would call it: no suffix, few underscores, a strong binding. */
static unsigned int rank_symbol(const struct symbol *symbol)
{
	const unsigned int binding = GELF_ST_BIND(symbol->entry.st_info);
	const bool suffixed = symbol->name[name_stem_length(symbol->name)];
	const unsigned int underscores = (unsigned int)MIN(strspn(symbol->name, "_"), 3);

	return suffixed << 4 | underscores << 2 | (binding == STB_LOCAL) << 1 |
	       (binding == STB_WEAK);
}

static int compare_mentions(const void *a, const void *b)
{
	const struct mention *left = a, *right = b;
	const int order = compare_addresses(a, b);

	if (order || !left->name || !right->name)
		return order ?: !left->name - !right->name;
	return (int)left->rank - (int)right->rank ?: strcmp(left->name, right->name);
}

static int gather(const struct binary *binary, const struct extents *extents,
		  struct mentions *mentions)
{
	if (ARRAY_RESERVE(mentions, binary->symbols.count + extents->count + 1) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < binary->symbols.count; i++) {
		const struct symbol *symbol = &binary->symbols.items[i];

		/* An STT_GNU_IFUNC is left out: its address is that of its resolver. */
		if (GELF_ST_TYPE(symbol->entry.st_info) == STT_FUNC &&
		    symbol->entry.st_shndx != SHN_UNDEF)
			mentions->items[mentions->count++] =
				(struct mention){ symbol->entry.st_value, symbol->entry.st_size,
						  symbol->name, rank_symbol(symbol), symbol->file };
	}
	for (size_t i = 0; i < extents->count; i++)
		mentions->items[mentions->count++] =
			(struct mention){ .address = extents->items[i].address,
					  .size = extents->items[i].size };
	SORT(mentions, compare_mentions);
	return 0;
}

/* A variant counts only where a function is known to start. */
static int add_variants(struct binary *binary, const struct symbol *ifunc,
			const struct mentions *known, struct catalog *catalog)
{
	const uint64_t resolver = ifunc->entry.st_value;
	const struct bytes code = binary_code(binary, resolver);
	uint64_t found[VARIANTS_MAX];
	const size_t count = binary->isa->linkage->references(
		code.data, MIN(code.size, ifunc->entry.st_size), resolver, found, VARIANTS_MAX);
	int r = binary_read_relocations(binary);

	for (size_t i = 0; r == 0 && i < count; i++) {
		const struct relocation *slot = binary_relocation(binary, found[i]);
		const uint64_t address = slot ? slot->value : found[i];
		const size_t at = FIRST_AT_OR_AFTER(known, address);

		if (address != resolver && at < known->count && known->items[at].address == address)
			r = ARRAY_PUSH(&catalog->variants,
				       (struct variant){ address, resolver, ifunc->name });
	}
	return r;
}

static int name_variants(struct binary *binary, struct mentions *mentions, struct catalog *catalog)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < binary->symbols.count; i++)
		if (symbol_is_ifunc(&binary->symbols.items[i]))
			r = add_variants(binary, &binary->symbols.items[i], mentions, catalog);
	for (size_t i = 0; r == 0 && i < catalog->variants.count; i++) {
		const struct variant *variant = &catalog->variants.items[i];

		r = ARRAY_PUSH(mentions,
			       (struct mention){ .address = variant->address,
						 .name = variant->name,
						 .rank = RANK_IFUNC + (variant->name[0] == '_') });
	}
	if (catalog->variants.count)
		SORT(mentions, compare_mentions);
	return r;
}

/* Add the function that @count mentions of one address stand for. @names has room for as many. */
static int add_function(const struct binary *binary, const struct mention *mentions, size_t count,
			const char **names, struct catalog *catalog)
{
	struct candidate candidate = { .address = mentions->address, .names = names };
	const size_t room = binary_code(binary, candidate.address).size;
	char *made;

	for (size_t i = 0; i < count; i++) {
		const char *name = mentions[i].name;

		candidate.size = MAX(candidate.size, MIN(mentions[i].size, room));
		/* Both symbol tables may have it. */
		if (name && !name_is_cold(name) &&
		    (!candidate.n_names || strcmp(names[candidate.n_names - 1], name) != 0)) {
			names[candidate.n_names++] = name;
			candidate.n_ifunc_names += mentions[i].rank >= RANK_IFUNC;
			candidate.file = candidate.file ?: mentions[i].file;
		}
	}
	if (!room || (mentions->name && !candidate.n_names))
		return 0;
	if (!mentions->name) {
		if (asprintf(&made, "%s+0x%" PRIx64, binary->label,
			     candidate.address - binary->segments.items[0].address) < 0)
			return -ENOMEM;
		names[candidate.n_names++] = made;
		candidate.unnamed = true;
	}
	return ARRAY_PUSH(catalog, candidate);
}

int catalog_build(struct binary *binary, const struct extents *extents, struct catalog *catalog)
{
	CLEANUP(array_free) struct mentions mentions = {};

	if (gather(binary, extents, &mentions) < 0 || name_variants(binary, &mentions, catalog) < 0)
		return -ENOMEM;
	catalog->names = calloc(mentions.count + 1, sizeof(*catalog->names));
	if (!catalog->names)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < mentions.count; first = end) {
		while (end < mentions.count &&
		       mentions.items[end].address == mentions.items[first].address)
			end++;
		if (add_function(binary, &mentions.items[first], end - first,
				 &catalog->names[first], catalog) < 0)
			return -ENOMEM;
	}
	return 0;
}
