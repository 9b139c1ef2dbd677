// SPDX-License-Identifier: GPL-2.0
/* Two processes make 100 calls each, whose arguments and results are known. */
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

TRACED int judge(long key, long wide)
{
	COUNT();
	__asm__ volatile("" : "+r"(key), "+r"(wide));
	return key ? -1 : 7;
}

TRACED void idle(void)
{
	COUNT();
}

UNTRACED int main(int argc, char **argv)
{
	const pid_t child = fork();
	volatile int sink;

	(void)argv;
	for (long i = 0; i < 100; i++)
		sink = judge(i % 4 ? -argc : 0, i << 32);
	(void)sink;
	if (argc > 1)
		idle();
	REQUIRE(!child || waitpid(child, NULL, 0) == child);
	return 0;
}
