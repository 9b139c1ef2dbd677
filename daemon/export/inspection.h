/* SPDX-License-Identifier: GPL-2.0 */
/* What can be traced in some files, and that as JSON. Documentation/api.rst lists the fields. */
#pragma once

#include "base/array.h"
#include "process/image.h"

struct inspected {
	struct image *image;
	struct selection selection;
	struct strings notes;
};

/* It owns what it holds. */
struct inspection {
	pid_t pid; /* 0 for a file */
	struct strings notes;
	ARRAY(struct inspected) files;
};

void inspection_clear(struct inspection *inspection);
#define inspection_clearp inspection_clear

int inspection_write(const struct inspection *inspection, int *fd, struct error *error);
