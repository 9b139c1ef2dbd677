// SPDX-License-Identifier: GPL-2.0
#include "piped.h"

#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

struct piped piped_spawn(const char *name)
{
	posix_spawn_file_actions_t actions;
	int input[2], output[2];
	char path[PATH_MAX];
	pid_t pid;

	assert_in_range(
		snprintf(path, sizeof(path), "%s/%s", getenv("XTRACE_BUILD") ?: "build", name), 1,
		sizeof(path) - 1);
	assert_int_equal(pipe2(input, O_CLOEXEC), 0);
	assert_int_equal(pipe2(output, O_CLOEXEC), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	assert_int_equal(posix_spawn(&pid, path, &actions, NULL, (char *[]){ path, NULL }, environ),
			 0);
	posix_spawn_file_actions_destroy(&actions);
	close(input[0]);
	close(output[1]);
	return (struct piped){ pid, input[1], output[0] };
}
