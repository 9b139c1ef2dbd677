/* SPDX-License-Identifier: GPL-2.0 */
/* A report for people: the flat table or the tree, between a heading and a legend. */
#pragma once

#include "results.h"

/* The format that view_show() needs for @arguments. */
const char *view_format(const struct arguments *arguments);

/* Print the export in @fd, as JSON or as text. Caveats on the text go to standard error. */
int view_show(const struct arguments *arguments, int fd, FILE *out, struct error *error);

/* The caveats alone, from any export that results_load() takes. */
void view_caveats(const json_object *session);
