/* SPDX-License-Identifier: GPL-2.0 */
/* The "histogram" format: a report of the matching functions, with their calls by duration. */
#pragma once

#include "export/export.h"
#include "export/writer.h"

int histograms_write(const struct snapshot *snapshot, const struct export_options *options, int *fd,
		     struct error *error);

void json_add_histogram(struct writer *writer, const struct snapshot_function *function);
