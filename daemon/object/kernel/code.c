// SPDX-License-Identifier: GPL-2.0
#include "object/kernel/code.h"

#include <string.h>
#include <xtrace/netlink.h>

#include "base/host.h"
#include "base/map.h"
#include "object/kernel/hazards.h"
#include "object/kernel/sleds.h"
#include "object/parser/match.h"
#include "object/parser/names.h"

/* Where a module's init code is said to lie: beyond any other code that it can have. */
#define INIT_PLACE UINT64_C(0x80000000)

struct kernel_code {
	struct object_info info;
	char build_id[2 * BUILD_ID_MAX + 1];
	struct ksym_table *table;
	uint64_t base, init_base;
	bool is_tracer;
	struct sled_functions sleds;
	struct map functions; /* struct made, by address: those that were ever selected */
};

struct made {
	struct function function;
	struct site entry;
	char *display; /* NULL if the preferred symbol serves */
	const char *symbols[];
};

/* The symbols of one address. */
struct group {
	const struct ksym *first, *end;
	uint32_t flags; /* of any of them */
	uint64_t size;	/* 0 for the last */
};

static struct group group_at(const struct ksym_table *table, size_t index)
{
	const struct ksym *const last = table->symbols.items + table->symbols.count;
	struct group group = { .first = &table->symbols.items[index] };

	for (group.end = group.first;
	     group.end < last && group.end->address == group.first->address; group.end++)
		group.flags |= group.end->flags;
	group.size = group.end < last ? group.end->address - group.first->address : 0;
	return group;
}

/* The lowest is what a programmer would call it. Every module has the same two aliases. */
static unsigned int rank_symbol(const struct ksym_table *table, const struct ksym *symbol)
{
	const char *name = ksym_name(table, symbol);
	const bool generic =
		strcmp(name, "init_module") == 0 || strcmp(name, "cleanup_module") == 0;
	const bool suffixed = name[name_stem_length(name)];

	return generic << 4 | suffixed << 3 | (unsigned int)MIN(strspn(name, "_"), 3) << 1 |
	       !(symbol->flags & KSYM_GLOBAL);
}

/* Of equals the last in the alphabet wins, which puts a native system call before its twins. */
static bool is_preferred(const struct ksym_table *table, const struct ksym *a, const struct ksym *b)
{
	const int order = (int)rank_symbol(table, b) - (int)rank_symbol(table, a);

	return (order ?: strcmp(ksym_name(table, a), ksym_name(table, b))) > 0;
}

/* Returns how many names it put in @names, the preferred one first. */
static size_t name_group(const struct ksym_table *table, const struct group *group,
			 const char **names)
{
	const struct ksym *best = NULL;
	size_t count = 0;

	for (const struct ksym *symbol = group->first; symbol < group->end; symbol++) {
		if (symbol->flags & KSYM_LABEL)
			continue;
		names[count++] = ksym_name(table, symbol);
		if (best && !is_preferred(table, symbol, best))
			continue;
		best = symbol;
		names[count - 1] = names[0];
		names[0] = ksym_name(table, symbol);
	}
	return count;
}

static void catalog_clearp(struct catalog *catalog)
{
	free(catalog->items);
	free(catalog->names);
}

static int build_catalog(const struct ksym_table *table, struct catalog *catalog)
{
	const char **names = calloc(table->symbols.count + 1, sizeof(*names));

	catalog->names = names;
	catalog->items = calloc(table->symbols.count + 1, sizeof(*catalog->items));
	if (!names || !catalog->items)
		return -ENOMEM;
	for (size_t i = 0; i < table->symbols.count;) {
		const struct group group = group_at(table, i);
		const size_t n_names = name_group(table, &group, names);

		if (n_names)
			catalog->items[catalog->count++] =
				(struct candidate){ .address = group.first->address,
						    .size = group.size,
						    .names = names,
						    .n_names = n_names };
		names += n_names;
		i += (size_t)(group.end - group.first);
	}
	return 0;
}

static void plan_ftrace(const struct kernel_code *code, struct made *made)
{
	const struct ksym_table *table = code->table;
	struct function *function = &made->function;
	const uint32_t flags =
		group_at(table, FIRST_AT_OR_AFTER(&table->symbols, function->address)).flags;

	if (table->knows_sites && !(flags & KSYM_SITE)) {
		function->uncountable =
			"it has no ftrace site: it is notrace, __exit or assembly, or its file was built without them";
		return;
	}
	made->entry = (struct site){ .address = function->address,
				     .trap_address = function->address,
				     .role = SITE_ENTRY };
	function->origin = ORIGIN_FTRACE;
	function->sites = &made->entry;
	function->n_sites = 1;
	for (size_t i = 0; !function->untimable && i < function->n_symbols; i++)
		function->untimable = hazard_of(function->symbols[i]);
	if (!function->untimable && (flags & KSYM_BLACKLISTED))
		function->untimable = "the kernel's blacklist forbids a return probe on it";
}

static void plan_sites(const struct kernel_code *code, struct made *made)
{
	if (code->is_tracer)
		made->function.uncountable = "it is part of xtrace itself";
	else if (!sled_functions_apply(&code->sleds, &made->function))
		plan_ftrace(code, made);
}

static void made_free(struct made *made)
{
	free(made->display);
	free(made);
}
DEFINE_CLEANUP(struct made *, made_free)

static const struct function *get_function(struct kernel_code *code,
					   const struct candidate *candidate)
{
	const size_t names_size = candidate->n_names * sizeof(*candidate->names);
	const struct made *known = map_get(&code->functions, candidate->address);
	CLEANUP(made_free) struct made *made = known ? NULL : calloc(1, sizeof(*made) + names_size);

	if (!made)
		return known ? &known->function : NULL;
	memcpy(made->symbols, candidate->names, names_size);
	if (strncmp(made->symbols[0], "_R", 2) == 0)
		made->display = name_display(made->symbols[0]);
	made->function = (struct function){ .address = candidate->address,
					    .size = candidate->size,
					    .name = made->display ?: made->symbols[0],
					    .symbols = made->symbols,
					    .n_symbols = candidate->n_names,
					    .direct_uncountable = "it is kernel code" };
	plan_sites(code, made);
	if (map_put(&code->functions, candidate->address, made) < 0)
		return NULL;
	return &TAKE_PTR(made)->function;
}

int kernel_code_select(struct kernel_code *code, const struct selector *selector,
		       struct selection *selection, bool *matched)
{
	static const struct strings none;
	const struct selector whole = { .patterns = selector->patterns ?: &none,
					.excludes = selector->excludes ?: &none };
	CLEANUP(free) bool *unwanted = calloc(whole.patterns->count + 1, sizeof(*unwanted));
	CLEANUP(catalog_clear) struct catalog catalog = {};

	if (!unwanted || build_catalog(code->table, &catalog) < 0 ||
	    match_select(&catalog, &whole, matched ?: unwanted) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < catalog.count; i++) {
		const struct function *function = get_function(code, &catalog.items[i]);

		if (!function || ARRAY_PUSH(selection, function) < 0)
			return -ENOMEM;
	}
	return 0;
}

int kernel_code_suggest(const struct kernel_code *code, const char *pattern,
			struct nearest *nearest)
{
	const struct ksym_table *table = code->table;

	for (size_t i = 0; i < table->symbols.count; i++) {
		const char *name = ksym_name(table, &table->symbols.items[i]);
		const struct candidate candidate = { .names = &name, .n_names = 1 };

		if (*name && match_suggest(&candidate, pattern, nearest) < 0)
			return -ENOMEM;
	}
	return 0;
}

const struct object_info *kernel_code_info(const struct kernel_code *code)
{
	return &code->info;
}

uint64_t kernel_code_place(const struct kernel_code *code, uint64_t address)
{
	const bool is_init = code->init_base && address >= code->init_base &&
			     (code->init_base > code->base || address < code->base);

	return is_init ? INIT_PLACE + (address - code->init_base) : address - code->base;
}

static bool has_sites(const struct ksym_table *table)
{
	for (size_t i = 0; i < table->symbols.count; i++)
		if (table->symbols.items[i].flags & KSYM_SITE)
			return true;
	return false;
}

struct kernel_code *kernel_code_new(struct ksym_table *table, const struct loaded_module *module,
				    const struct xtrace_sled *sleds, size_t n_sleds)
{
	struct kernel_code *code = calloc(1, sizeof(*code));

	if (!code)
		return NULL;
	code->table = table;
	table->references++;
	if (sled_functions_read(&code->sleds, sleds, n_sleds) < 0) {
		kernel_code_free(code);
		return NULL;
	}
	code->info.isa = native_isa;
	code->info.build_id = code->build_id;
	code->info.origins = (has_sites(table) ? ORIGIN_BIT(ORIGIN_FTRACE) : 0) |
			     (n_sleds ? ORIGIN_BIT(ORIGIN_XRAY) : 0);
	code->info.traits = OBJECT_HAS_SYMBOLS | (module ? OBJECT_IS_MODULE : OBJECT_IS_KERNEL) |
			    (code->info.origins ? OBJECT_INSTRUMENTED : 0) |
			    (table->knows_sites ? 0 : OBJECT_SITES_UNKNOWN);
	sources_read_build_id(module, code->build_id);
	if (module) {
		code->base = module->base;
		code->init_base = ksyms_find_init(table, module->base);
		code->is_tracer = strcmp(module->name, XTRACE_GENL_NAME) == 0;
	} else if (table->symbols.count) {
		code->base = table->symbols.items[0].address;
	}
	return code;
}

void kernel_code_free(struct kernel_code *code)
{
	MAP_FOREACH(entry, &code->functions)
		made_free(entry->value);
	map_clear(&code->functions);
	sled_functions_release(&code->sleds);
	ksym_table_unref(code->table);
	free(code);
}

static int open_code(const struct loaded_module *module, const struct xtrace_sled *sleds,
		     size_t n_sleds, struct object **object, struct error *error)
{
	CLEANUP(ksym_table_unref) struct ksym_table *table = NULL;
	const int r = sources_get_symbols(module, &table, error);
	struct kernel_code *code;

	if (r < 0)
		return r;
	code = kernel_code_new(table, module, sleds, n_sleds);
	*object = code ? object_from_kernel_code(code) : NULL;
	return *object ? 0 : error_memory(error);
}

int object_open_kernel(struct object **object, struct error *error)
{
	return host_check_tracing(error) ?: open_code(NULL, NULL, 0, object, error);
}

int object_open_module(const char *name, const struct xtrace_sled *sleds, size_t n_sleds,
		       struct object **object, struct error *error)
{
	struct loaded_module module = {};
	const int r = host_check_tracing(error) ?: sources_find_module(name, &module, error);

	return r < 0 ? r : open_code(&module, sleds, n_sleds, object, error);
}
