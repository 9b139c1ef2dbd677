/* SPDX-License-Identifier: GPL-2.0 */
/* The program that a command names, checked before anything is started for it. */
#pragma once

#include "base/error.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * Search PATH for @name, and give a new string. Where execvp() would hand a file that it does not
 * recognise to /bin/sh, this fails. -ENOENT if there is no such program.
 */
int program_find(const char *name, char **path, struct error *error);

/* Explain why exec of @path failed with @code, and return that. */
int program_failure(const char *path, int code, struct error *error);
