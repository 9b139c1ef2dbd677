/* SPDX-License-Identifier: GPL-2.0 */
/* Running a parser child. */
#pragma once

#include "base/error.h"
#include "object/wire.h"

/*
 * Put @question about the file @fd to a new child, and collect its raw @answer. The child is gone
 * on return. @path names the file in messages. -ETIMEDOUT after @timeout_ms, -ENOEXEC if the child
 * crashed.
 */
int child_ask(int fd, const char *path, const struct message *question, unsigned int timeout_ms,
	      struct message *answer, struct error *error);
