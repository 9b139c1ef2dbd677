// SPDX-License-Identifier: GPL-2.0
/* Works before and after each way to make a process or load a program. Each prints its own counts.
 */
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

TRACED void chore(void)
{
	COUNT();
}

UNTRACED static void work(int calls)
{
	while (calls--)
		chore();
	print_counts();
}

UNTRACED static void await(pid_t pid)
{
	int status;

	REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

/* The amounts are powers of two, so a wrong sum tells which part was missed or counted twice. */
UNTRACED int main(int argc, char **argv)
{
	pid_t pid;

	if (argc == 2) {
		work(number(argv[1]));
		return 0;
	}
	work(1);

	pid = fork();
	if (!pid) {
		work(2);
		return 0;
	}
	await(pid);

	pid = fork();
	if (!pid) {
		work(4);
		execv(argv[0], (char *[]){ argv[0], "8", NULL });
		abort();
	}
	await(pid);

	/* glibc spawns as vfork does. */
	REQUIRE(!posix_spawn(&pid, argv[0], NULL, NULL, (char *[]){ argv[0], "16", NULL },
			     environ));
	await(pid);

	work(32);
	execv(argv[0], (char *[]){ argv[0], "64", NULL });
	abort();
}
