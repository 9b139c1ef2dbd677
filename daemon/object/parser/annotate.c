// SPDX-License-Identifier: GPL-2.0
#include "object/parser/annotate.h"

#include <string.h>

#include "object/parser/debug.h"
#include "object/parser/inlines.h"
#include "object/parser/match.h"
#include "object/parser/names.h"
#include "object/protocol.h"

#define HOSTS_TEXT_MAX 4096

struct choices {
	struct ifunc_choice *items;
	size_t count;
	size_t capacity;
};

/* Returns 1 if @selector picks a function of these names, 0 if not, or -ENOMEM. */
static int picks(const struct selector *selector, const char **names, size_t n_names)
{
	CLEANUP(free) bool *matched = calloc(selector->patterns->count + 1, sizeof(*matched));
	struct catalog one = { .items = &(struct candidate){ .names = names, .n_names = n_names },
			       .count = 1 };

	return !matched || match_select(&one, selector, matched) < 0 ? -ENOMEM : (int)one.count;
}

/* A word of this file that the loader fills with what @resolver returns, or 0. */
static uint64_t find_slot(const struct binary *binary, uint64_t resolver)
{
	for (size_t i = 0; i < binary->relocations.count; i++) {
		const struct relocation *relocation = &binary->relocations.items[i];

		if (relocation->value == resolver &&
		    (relocation->kind == RELOCATION_IFUNC || relocation->kind == RELOCATION_IMPORT))
			return relocation->address;
	}
	return 0;
}

static int find_choices(const struct binary *binary, const struct catalog *selected,
			const struct selector *selector, struct choices *choices)
{
	for (size_t i = 0; i < selected->variants.count && choices->count + 2 <= CHOICES_MAX; i++) {
		struct variant *variant = &selected->variants.items[i];
		const size_t at = FIRST_AT_OR_AFTER(selected, variant->address);
		int r;

		if (at == selected->count || selected->items[at].address != variant->address)
			continue;
		r = picks(selector, &variant->name, 1);
		if (r > 0)
			r = ARRAY_PUSH(choices, (struct ifunc_choice){
							variant->address,
							find_slot(binary, variant->resolver) });
		r = r	  ?:
			    picks(selector, selected->items[at].names,
				  selected->items[at].n_names - selected->items[at].n_ifunc_names);
		if (r > 0)
			r = ARRAY_PUSH(choices,
				       (struct ifunc_choice){ .function = variant->address });
		if (r < 0)
			return r;
	}
	return 0;
}

/* They have no inlined_into, which tells them from the functions that were inlined. */
static int add_ifuncs(struct binary *binary, struct catalog *codeless)
{
	for (size_t i = 0; i < binary->symbols.count; i++) {
		struct symbol *symbol = &binary->symbols.items[i];
		const struct candidate candidate = { .address = MIN(symbol->entry.st_value,
								    ADDRESS_MAX),
						     .names = &symbol->name,
						     .n_names = 1 };

		if (symbol_is_ifunc(symbol) && ARRAY_PUSH(codeless, candidate) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int put_codeless(struct message *answer, const struct candidate *candidate)
{
	CLEANUP(free) char *name = name_display(candidate->names[0]);
	CLEANUP(free) char *hosts = strings_join(&candidate->inlined_into, ", ");
	char reason[2 * HOSTS_TEXT_MAX];

	if (!name || !hosts)
		return -ENOMEM;
	snprintf(reason, sizeof(reason), "it was inlined into %.*s and has no code of its own",
		 HOSTS_TEXT_MAX, hosts);
	put_number(answer, candidate->address);
	put_text(answer, name);
	put_text(answer,
		 *hosts ? reason : "it is an IFUNC whose resolver refers to no known function");
	return 0;
}

/* Cut @codeless down to what the patterns pick that have matched nothing else. */
static int match_codeless(struct catalog *codeless, const struct selector *selector,
			  const struct strings *idle, bool *matched)
{
	const struct selector rest = { .patterns = idle, .excludes = selector->excludes };
	CLEANUP(free) bool *found = calloc(idle->count + 1, sizeof(*found));

	if (!found || match_select(codeless, &rest, found) < 0)
		return -ENOMEM;
	for (size_t i = 0, next = 0; i < selector->patterns->count; i++)
		matched[i] = matched[i] || found[next++];
	codeless->count = MIN(codeless->count, CODELESS_MAX);
	return 0;
}

int annotate(struct binary *binary, struct catalog *selected, const struct selector *selector,
	     bool is_program, bool *matched, struct message *answer)
{
	CLEANUP(strings_clear) struct strings idle = {};
	CLEANUP(array_free) struct choices choices = {};
	CLEANUP(array_free) struct catalog codeless = {};
	bool packed, seek;
	int r = find_choices(binary, selected, selector, &choices);

	for (size_t i = 0; r == 0 && i < selector->patterns->count; i++)
		r = matched[i] ? 0 : strings_add(&idle, selector->patterns->items[i]);
	/* Most patterns miss most libraries, so a miss must not cost the unpacking of their DWARF.
	 */
	seek = debug_size(binary, &packed) && idle.count && (is_program || !packed);
	if (r == 0 && (selected->count || seek))
		r = inlines_find(binary, selected, seek ? &codeless : NULL);
	if (r == 0 && idle.count)
		r = add_ifuncs(binary, &codeless) ?:
			    match_codeless(&codeless, selector, &idle, matched);
	catalog_find_lines(binary, selected);

	put_texts(answer, &binary->notes);
	put_number(answer, choices.count);
	put_bytes(answer, choices.items, choices.count * sizeof(*choices.items));
	put_number(answer, codeless.count);
	for (size_t i = 0; r == 0 && i < codeless.count; i++)
		r = put_codeless(answer, &codeless.items[i]);
	return r;
}
