// SPDX-License-Identifier: GPL-2.0
/* getppid ROUNDS: makes that system call ROUNDS times. Writes the CPU time to standard error. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../programs/counted.h"

static long long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	long long start;

	REQUIRE(argc == 2);
	start = cpu_ns();
	for (long left = number(argv[1]); left > 0; left--)
		syscall(SYS_getppid);
	fprintf(stderr, "cpu_ns %lld\n", cpu_ns() - start);
	return 0;
}
