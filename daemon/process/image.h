/* SPDX-License-Identifier: GPL-2.0 */
/* An object file as one process has it mapped. */
#pragma once

#include "object/object.h"

struct image {
	struct object *object;
	char *path;    /* as the process sees it; only for display */
	int fd;	       /* the mapped file itself, even if deleted or replaced since */
	uint64_t bias; /* address in the process = address in the file + bias */
	uint64_t start, end;
	bool gone; /* it has been unmapped, and its addresses may hold other code */
};
