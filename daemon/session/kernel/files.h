/* SPDX-License-Identifier: GPL-2.0 */
/* The files of a kernel tracee: the kernel proper and the loaded modules, where wanted. */
#pragma once

#include "session/tracee.h"

struct kernel_files {
	struct process *filter; /* whose calls alone are seen; or NULL */
	struct kmod_link *link;
	bool wants_proper;
	struct strings wanted; /* the names of modules */
};

/* @filter is a pid, or 0. */
int kernel_files_new(pid_t filter, struct kernel_files **result, struct error *error);
void kernel_files_free(struct kernel_files *files);
DEFINE_CLEANUP(struct kernel_files *, kernel_files_free)

/* tracee_scan() for a kernel tracee. */
int kernel_files_scan(struct tracee *tracee, struct error *error);

/* The present load of the module @name as the last scan saw it, or NULL. */
struct loaded *kernel_files_find(const struct tracee *tracee, const char *name);
