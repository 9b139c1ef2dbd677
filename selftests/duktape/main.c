// SPDX-License-Identifier: GPL-2.0
/*
 * duk [--time] SCRIPT: run a script that may call print().
 *
 * --time writes the thread's CPU time from the heap's creation to its end to standard error, which
 * leaves the start-up of a tracer out.
 */
#include <duktape.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SCRIPT_MAX (1 << 20)

static duk_ret_t print(duk_context *context)
{
	duk_push_string(context, " ");
	duk_insert(context, 0);
	duk_join(context, duk_get_top(context) - 1);
	puts(duk_safe_to_string(context, -1));
	return 0;
}

static int run(const char *script, size_t size)
{
	duk_context *context = duk_create_heap_default();
	int status = EXIT_SUCCESS;

	if (!context) {
		fputs("duk: out of memory\n", stderr);
		return EXIT_FAILURE;
	}
	duk_push_c_function(context, print, DUK_VARARGS);
	duk_put_global_string(context, "print");
	if (duk_peval_lstring(context, script, size)) {
		fprintf(stderr, "duk: %s\n", duk_safe_to_string(context, -1));
		status = EXIT_FAILURE;
	}
	duk_destroy_heap(context);
	return status;
}

static long long cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	static char script[SCRIPT_MAX];
	bool timed = argc > 1 && !strcmp(argv[1], "--time");
	long long start;
	bool whole;
	size_t size;
	FILE *file;
	int status;

	if (argc != 2 + timed) {
		fputs("usage: duk [--time] SCRIPT\n", stderr);
		return EXIT_FAILURE;
	}
	file = fopen(argv[argc - 1], "r");
	if (!file) {
		perror(argv[argc - 1]);
		return EXIT_FAILURE;
	}
	size = fread(script, 1, sizeof(script), file);
	whole = feof(file);
	fclose(file);
	if (!whole) {
		fprintf(stderr, "%s: unreadable, or over %d bytes\n", argv[argc - 1], SCRIPT_MAX);
		return EXIT_FAILURE;
	}

	start = cpu_ns();
	status = run(script, size);
	if (timed)
		fprintf(stderr, "cpu_ns %lld\n", cpu_ns() - start);
	return status;
}
