/* SPDX-License-Identifier: GPL-2.0 */
/* The kept slow calls, as JSON and in the Trace Event format. */
#pragma once

#include "export/export.h"
#include "export/writer.h"

/* Their part of json_write(). @order is that of the functions. */
void slow_write_json(struct writer *writer, const struct snapshot *snapshot, const uint32_t *order);

/* As in struct export_format. */
int slow_write_perfetto(const struct snapshot *snapshot, const struct export_options *options,
			int *fd, struct error *error);
