/* SPDX-License-Identifier: GPL-2.0 */
/* Running a parser child. */
#pragma once

#include "base/error.h"
#include "object/wire.h"

struct child_files {
	int object;
	int debug; /* its separate debug file, or -1 */
};

/*
 * Put @question about @files to a new child, and collect its raw @answer. The child is gone
 * on return. @path names the file in messages. -ETIMEDOUT after @timeout_ms, -ENOEXEC if the child
 * crashed.
 */
int child_ask(const struct child_files *files, const char *path, const struct message *question,
	      unsigned int timeout_ms, struct message *answer, struct error *error);
