/* SPDX-License-Identifier: GPL-2.0 */
/* Tables through libsmartcols. */
#pragma once

#include <libsmartcols.h>

#include "terminal.h"

struct column {
	const char *title;
	bool right;
};

/* No cell is ever cut, so the widest belong in the last column. NULL without memory. */
struct libscols_table *table_new(const struct screen *screen, const struct column *columns,
				 size_t count);
DEFINE_CLEANUP(struct libscols_table *, scols_unref_table)

/* One escaped cell per column. Both return 0 or -ENOMEM. */
int table_add(struct libscols_table *table, const char *const *cells);
int table_print(struct libscols_table *table);

void table_hide(struct libscols_table *table, size_t column);
