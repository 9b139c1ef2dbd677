// SPDX-License-Identifier: GPL-2.0
/*
 * turns TWIN SCRIPT: linked into Duktape's program, this runs SCRIPT again and again. For each line
 * N of its input it makes N turns, each of some runs of its own and one of the library TWIN, an
 * untraced copy that shows how fast the machine is just then. It prints the CPU times of both.
 * "N alone" leaves the twin out.
 */
#include <dlfcn.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../programs/counted.h"

#define OWN_RUNS 3

typedef int main_t(int argc, char **argv);

/* See ld's --wrap. */
main_t __real_main, __wrap_main;

static long long timed(main_t *function, char **argv)
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	REQUIRE(function(2, argv) == 0);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec;
}

int __wrap_main(int argc, char **argv)
{
	const int answers = dup(STDOUT_FILENO);
	void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
	main_t *twin = library ? (main_t *)dlsym(library, "main") : NULL;
	char line[32];

	REQUIRE(twin && freopen("/dev/null", "w", stdout));
	dprintf(answers, "ready\n");
	while (fgets(line, sizeof(line), stdin)) {
		for (long left = number(line); left; left--) {
			long long own_ns = 0;

			for (int i = 0; i < OWN_RUNS; i++)
				own_ns += timed(__real_main, argv + 1);
			dprintf(answers, "%d:%lld:%lld ", OWN_RUNS, own_ns,
				strstr(line, "alone") ? 0 : timed(twin, argv + 1));
		}
		dprintf(answers, "\n");
	}
	return 0;
}
