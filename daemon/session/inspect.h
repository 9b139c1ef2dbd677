/* SPDX-License-Identifier: GPL-2.0 */
/* Looking at a file, a process or the kernel without tracing it. For the control thread. */
#pragma once

#include "export/inspection.h"
#include "session/request.h"

/* Of @request, only what selects functions counts. @inspection needs clearing after a failure too.
 */
int inspect_file(int fd, const char *path, const struct request *request,
		 struct inspection *inspection, struct error *error);
/* @target is "kernel" or "module:NAME". */
int inspect_kernel(const char *target, const struct request *request, struct inspection *inspection,
		   struct error *error);
int inspect_process(pid_t pid, const struct request *request, struct inspection *inspection,
		    struct error *error);
