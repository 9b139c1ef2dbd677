/* SPDX-License-Identifier: GPL-2.0 */
/* A process's address space, as /proc lists it. */
#pragma once

#include "base/array.h"
#include "process/process.h"

/* How the direct engine's stubs are listed. */
#define STUBS_NAME "xtrace-stubs"
#define STUBS_PATH "/memfd:" STUBS_NAME " (deleted)"

struct mapping {
	uint64_t start, end;
	uint64_t offset;
	dev_t device;
	uint64_t inode;
	bool writable, executable, shared;
	const char *path; /* empty for anonymous memory; may end in " (deleted)" */
};

/* A zeroed one is empty. */
struct maps {
	ARRAY(struct mapping) list; /* by address */
	char *text;
};

/* Replace the contents of @maps. */
int maps_read(const struct process *process, struct maps *maps, struct error *error);
void maps_clear(struct maps *maps);
#define maps_clearp maps_clear

const struct mapping *maps_find(const struct maps *maps, uint64_t address);
