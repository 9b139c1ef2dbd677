/* SPDX-License-Identifier: GPL-2.0 */
/* What this host offers each engine, for this user. Found by trying. For the control thread. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/error.h"

#define CHECKUP_KERNEL "kernel" /* in place of an engine: the finding is on kernel targets */

struct finding {
	const char *engine;
	const char *subject; /* NULL for the verdict on the engine as a whole */
	bool ok;
	struct error text; /* what was seen and, unless it is ok, the remedy */
};

struct findings {
	struct finding *items;
	size_t count;
	size_t capacity;
};

/* Returns 0 or -ENOMEM. */
int checkup_run(struct findings *findings);
