// SPDX-License-Identifier: GPL-2.0
#include "object/kernel/symbols.h"

#include <string.h>

#include "base/map.h"
#include "object/parser/binary.h"
#include "object/parser/names.h"

#define LINE_SIZE 1024 /* the kernel's names end at 512 bytes */
#define INVALID_SITE "__ftrace_invalid_address__"

/* "name [module]", with which the lines of every list end. */
struct owned_name {
	const char *name;
	const char *module; /* empty for the kernel proper */
};

static struct owned_name split_name(char *text)
{
	char *end = text + strcspn(text, " \t\n");
	char *module = strchr(end, '[');

	*end = '\0';
	if (!module)
		return (struct owned_name){ text, "" };
	module[strcspn(module, "]")] = '\0';
	return (struct owned_name){ text, module + 1 };
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* Code that is linked apart, such as a hypervisor's, has a prefix on every symbol. */
static const char *skip_namespace(const char *name)
{
	static const char *const prefixes[] = { "__pi_", "__kvm_nvhe_" };

	for (size_t i = 0; name[0] == '_' && i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return name + strlen(prefixes[i]);
	return name;
}

/* Padding, local labels, mapping symbols, trampolines, cold parts and the bounds of sections. */
static bool is_label(const char *symbol)
{
	static const char *const starts[] = { "__pfx_", "__cfi_", "__SCT__" };
	const char *name = skip_namespace(symbol);
	const char *text = strstr(name, "text");

	if (name[0] == '.' || name[0] == '$')
		return true;
	if (name[0] != '_')
		return strchr(name, '.') && name_is_cold(name);
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (starts_with(name, starts[i]))
			return true;
	if (text && text > name && text[-1] == '_' &&
	    (strcmp(text, "text_start") == 0 || strcmp(text, "text_end") == 0))
		return true;
	return strcmp(name, "_text") == 0 || strcmp(name, "_stext") == 0 ||
	       strcmp(name, "_etext") == 0 || name_is_cold(name);
}

void ksym_table_unref(struct ksym_table *table)
{
	if (--table->references)
		return;
	free(table->symbols.items);
	free(table->names.items);
	free(table);
}

void ksym_tables_clear(struct ksym_tables *tables)
{
	for (size_t i = 0; i < tables->count; i++)
		ksym_table_unref(tables->items[i]);
	free(tables->items);
	*tables = (struct ksym_tables){};
}

struct ksym_table *ksym_tables_find(const struct ksym_tables *tables, const char *module)
{
	for (size_t i = tables->count; i--;)
		if (strcmp(tables->items[i]->module, module) == 0)
			return tables->items[i];
	return NULL;
}

static struct ksym_table *add_table(struct ksym_tables *tables, const char *module)
{
	CLEANUP(free) struct ksym_table *table = calloc(1, sizeof(*table));

	if (!table || ARRAY_PUSH(tables, table) < 0)
		return NULL;
	table->references = 1;
	snprintf(table->module, sizeof(table->module), "%s", module);
	return TAKE_PTR(table);
}

static int add_symbol(struct ksym_table *table, uint64_t address, char type, const char *name)
{
	const bool label = is_label(name);
	const size_t size = label ? 1 : strlen(name) + 1;
	const struct ksym symbol = { address, (uint32_t)table->names.count,
				     (type == 'T' ? KSYM_GLOBAL : 0) | (label ? KSYM_LABEL : 0) };

	if (ARRAY_RESERVE(&table->names, table->names.count + size) < 0)
		return -ENOMEM;
	memcpy(table->names.items + table->names.count, label ? "" : name, size);
	table->names.count += size;
	return ARRAY_PUSH(&table->symbols, symbol);
}

/* Of "T name". The end of the code can be the first address of a section of data. */
static bool is_code(const char *text)
{
	return text[0] && text[1] == ' ' &&
	       (strchr("tTwW", text[0]) || strcmp(text + 2, "_etext\n") == 0);
}

int ksyms_parse(FILE *kallsyms, const char *only, struct ksym_tables *tables)
{
	const bool proper = only && !*only;
	struct ksym_table *table = NULL;
	char line[LINE_SIZE];

	while (fgets(line, sizeof(line), kallsyms)) {
		char *type = strchr(line, ' ');
		struct owned_name symbol;
		uint64_t address;

		if (!type || !is_code(type + 1) || (!proper && !strchr(type, '[')))
			continue;
		symbol = split_name(type + 3);
		if (only && strcmp(symbol.module, only) != 0) {
			if (table)
				break;
			continue;
		}
		address = strtoull(line, NULL, 16);
		if (!address)
			return -EACCES;
		if (!table || strcmp(table->module, symbol.module) != 0) {
			/* A module's second run of lines is of init code that has been freed. */
			if (ksym_tables_find(tables, symbol.module))
				continue;
			table = add_table(tables, symbol.module);
		}
		if (!table || add_symbol(table, address, type[1], symbol.name) < 0)
			return -ENOMEM;
		/* What follows is data, and code that was freed after boot. */
		if (proper && strcmp(symbol.name, "_etext") == 0)
			break;
	}
	for (size_t i = 0; !proper && i < tables->count; i++)
		SORT(&tables->items[i]->symbols, compare_addresses);
	return ferror(kallsyms) ? -EIO : 0;
}

static void mark_at_or_before(struct ksym_table *table, uint64_t address, enum ksym_flag flag)
{
	const size_t after = FIRST_AT_OR_AFTER(&table->symbols, address + 1);

	if (after)
		table->symbols.items[after - 1].flags |= flag;
}

static uint64_t name_key(const struct ksym_table *table, const char *name)
{
	return hash_bytes(name, strlen(name)) ^ (uintptr_t)table;
}

static void mark_names(struct ksym_table *table, const struct map *listed)
{
	for (size_t i = 0; i < table->symbols.count; i++) {
		struct ksym *symbol = &table->symbols.items[i];

		if (!(symbol->flags & KSYM_LABEL) &&
		    map_get(listed, name_key(table, ksym_name(table, symbol))))
			symbol->flags |= KSYM_SITE;
	}
}

int ksyms_mark_sites(FILE *list, bool has_addresses, const struct ksym_tables *tables)
{
	const bool proper = ksym_tables_find(tables, "");
	CLEANUP(map_clear) struct map listed = {};
	struct ksym_table *table = NULL;
	char line[LINE_SIZE];

	while (fgets(line, sizeof(line), list)) {
		char *rest = line;
		const uint64_t address = has_addresses ? strtoull(line, &rest, 16) : 0;
		const struct owned_name site = split_name(rest + (*rest == ' '));

		if (proper && *site.module)
			break;
		if (!table || strcmp(table->module, site.module) != 0)
			table = proper || *site.module ? ksym_tables_find(tables, site.module) :
							 NULL;
		if (!table || starts_with(site.name, INVALID_SITE))
			continue;
		if (has_addresses)
			mark_at_or_before(table, address, KSYM_SITE);
		else if (map_put(&listed, name_key(table, site.name), table) < 0)
			return -ENOMEM;
	}
	if (ferror(list))
		return -EIO;
	for (size_t i = 0; i < tables->count; i++) {
		if (!has_addresses)
			mark_names(tables->items[i], &listed);
		tables->items[i]->knows_sites = true;
	}
	return 0;
}

static void mark_range(struct ksym_table *table, uint64_t start, uint64_t end)
{
	for (size_t i = FIRST_AT_OR_AFTER(&table->symbols, start);
	     i < table->symbols.count && table->symbols.items[i].address < end; i++)
		table->symbols.items[i].flags |= KSYM_BLACKLISTED;
}

int ksyms_mark_blacklist(FILE *list, const struct ksym_tables *tables)
{
	char line[LINE_SIZE];

	while (fgets(line, sizeof(line), list)) {
		char *dash;
		const uint64_t start = strtoull(line, &dash, 16);
		const uint64_t end = *dash == '-' ? strtoull(dash + 1, NULL, 16) : 0;

		for (size_t i = 0; i < tables->count; i++)
			mark_range(tables->items[i], start, end);
	}
	return ferror(list) ? -EIO : 0;
}

/*
 * Init code is an allocation of its own, which holds init_module. So it begins on a page boundary,
 * and at least a guard page lies between it and any other symbol.
 */
uint64_t ksyms_find_init(const struct ksym_table *table, uint64_t base)
{
	const uint64_t page = (uint64_t)getpagesize();
	const struct ksym *symbols = table->symbols.items;
	size_t at = 0;

	if (table->symbols.count && symbols[0].address < base)
		return ALIGN_DOWN(symbols[0].address, page);
	while (at < table->symbols.count &&
	       strcmp(ksym_name(table, &symbols[at]), "init_module") != 0)
		at++;
	if (at == table->symbols.count)
		return 0;
	while (at && (symbols[at].address % page ||
		      symbols[at].address - symbols[at - 1].address <= page))
		at--;
	return symbols[at].address == base ? 0 : ALIGN_DOWN(symbols[at].address, page);
}
