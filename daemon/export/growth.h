/* SPDX-License-Identifier: GPL-2.0 */
/* The differential flame graph: the later tree, coloured by how each context's self time grew. */
#pragma once

#include "export/comparison.h"

/* Give a memfd that holds the picture. */
int growth_write(const struct comparison *comparison, int *fd, struct error *error);
