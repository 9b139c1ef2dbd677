/* SPDX-License-Identifier: GPL-2.0 */
/* A file for a recording. A regular one is replaced whole or not at all. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct output;

/* Checks that @path can be written, and leaves no trace of that. "-" is standard output. */
int output_new(const char *path, struct output **output, struct error *error);
void output_free(struct output *output);
DEFINE_CLEANUP(struct output *, output_free)

/* Write what is left of @data. */
int output_commit(const struct output *output, int data, struct error *error);

/* Copy to the end of @from. Returns 0 or a negative errno, -EFBIG past @limit. */
int copy_stream(int from, int to, uint64_t limit);
