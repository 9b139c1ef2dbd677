/* SPDX-License-Identifier: GPL-2.0 */
/* The system's units, as the paths of their control groups show them. */
#pragma once

#include "process/process.h"

enum unit_place {
	UNIT_APART,
	UNIT_ABOVE, /* a slice, which may hold it */
	UNIT_WITHIN,
};

/* A glob for the units that the first @length bytes of @name mean: "nginx", "getty@", "php*". */
int unit_pattern(const char *name, size_t length, char **pattern, struct error *error);

/* Where the control group @path lies with respect to the units of @pattern. */
enum unit_place unit_place(const char *pattern, const char *path);

/* Whether it still runs systemd's code, which enters a unit's group before it calls exec. */
bool unit_is_spawning(const struct process *process);
