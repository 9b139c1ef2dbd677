/* SPDX-License-Identifier: GPL-2.0 */
/* A program of the build, started with pipes for its standard input and output. */
#pragma once

#include <sys/types.h>

struct piped {
	pid_t pid;
	int input, output; /* our ends */
};

/* @name is a path in the build folder. A failure fails the test. */
struct piped piped_spawn(const char *name);
