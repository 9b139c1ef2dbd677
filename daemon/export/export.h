/* SPDX-License-Identifier: GPL-2.0 */
/* The formats in which a snapshot leaves the daemon. */
#pragma once

#include "export/order.h"

struct export_options {
	enum sort_key sort;
	const char *histogram; /* the glob of that format, or NULL for all */
};

struct export_format {
	const char *name;
	bool needs_tree;
	/* Give a memfd that holds the result, at offset 0. */
	int (*write)(const struct snapshot *snapshot, const struct export_options *options, int *fd,
		     struct error *error);
};

int export_format_find(const char *name, const struct export_format **format, struct error *error);
