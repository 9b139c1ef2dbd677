/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's lists of its symbols, parsed. Functions return 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/array.h"
#include "base/macro.h"
#include "object/kernel.h"

enum ksym_flag {
	KSYM_GLOBAL = 1 << 0,
	KSYM_LABEL = 1 << 1,	   /* no function, but the one before ends here */
	KSYM_SITE = 1 << 2,	   /* ftrace lists it, or another of its name */
	KSYM_BLACKLISTED = 1 << 3, /* for kprobes */
};

struct ksym {
	uint64_t address; /* first, for compare_addresses() */
	uint32_t name;	  /* an offset into the table's names */
	uint32_t flags;	  /* enum ksym_flag */
};

/* The code symbols of one module, or of the kernel proper. */
struct ksym_table {
	unsigned int references;
	char module[MODULE_NAME_SIZE]; /* empty for the kernel proper */
	ARRAY(struct ksym) symbols;    /* by address */
	ARRAY(char) names;
	bool knows_sites; /* a function without KSYM_SITE has none */
};

struct ksym_tables {
	struct ksym_table **items;
	size_t count;
	size_t capacity;
};

static inline const char *ksym_name(const struct ksym_table *table, const struct ksym *symbol)
{
	return table->names.items + symbol->name;
}

void ksym_table_unref(struct ksym_table *table);
DEFINE_CLEANUP(struct ksym_table *, ksym_table_unref)

void ksym_tables_clear(struct ksym_tables *tables);
#define ksym_tables_clearp ksym_tables_clear

struct ksym_table *ksym_tables_find(const struct ksym_tables *tables, const char *module);

/*
 * Parse kallsyms, no further than needed. @only is a module, "" for the kernel proper, or NULL for
 * every module. -EACCES if the addresses are hidden.
 */
int ksyms_parse(FILE *kallsyms, const char *only, struct ksym_tables *tables);

/* Set KSYM_SITE from available_filter_functions, or from its twin that @has_addresses. */
int ksyms_mark_sites(FILE *list, bool has_addresses, const struct ksym_tables *tables);

/* Set KSYM_BLACKLISTED from the kprobe blacklist. */
int ksyms_mark_blacklist(FILE *list, const struct ksym_tables *tables);

/* Where the init code of a module begins, given that its other code does at @base; 0 for none. */
uint64_t ksyms_find_init(const struct ksym_table *table, uint64_t base);
