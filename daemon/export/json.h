/* SPDX-License-Identifier: GPL-2.0 */
/* A snapshot as JSON. Documentation/api.rst lists the fields. */
#pragma once

#include "export/order.h"
#include "export/writer.h"

enum json_part {
	JSON_FUNCTIONS = 1 << 0,
	JSON_NODES = 1 << 1,
	JSON_BY_PID = 1 << 2,
	JSON_BY_OBJECT = 1 << 3,
	JSON_SLOW = 1 << 4,
};

/*
 * Write the session's summary, and the @parts for which @order is filled. The text is not held
 * in memory. Returns 0 or -ENOMEM; a failed write shows in ferror(@out).
 */
int json_write(FILE *out, const struct snapshot *snapshot, const struct order *order,
	       unsigned int parts);

/* Pieces of it, for other documents. */
void json_add_label(struct writer *writer, const struct label *label);
void json_write_skipped(struct writer *writer, const struct snapshot *snapshot);
