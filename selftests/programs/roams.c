// SPDX-License-Identifier: GPL-2.0
/*
 * A process that changes under its tracer. It answers each line of input with one line:
 *
 *   run N       calls step() N times; prints the counts
 *   threads N   N threads, one after another on one stack, call it once each; prints the counts
 *   open PATH   closes the last library, opens this one, and prints the address of its entry
 *   call N      calls that N times; prints the counts
 *   churn N     closes and opens it N times
 *   fork        a child takes over the input, and prints its pid
 *   vfork       a child lingers in this memory until a line comes, and prints its pid
 *   exec PATH   runs that program
 *   behead      the main thread exits, and another takes over
 *   die         exits within step()
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

static void *library;
static char library_path[4096];
static const char *(*plugin)(void);

TRACED void step(int last)
{
	COUNT();
	if (last)
		exit(0);
}

UNTRACED static void *step_once(void *unused)
{
	step(0);
	return unused;
}

UNTRACED static void run_threads(long count)
{
	for (pthread_t thread; count > 0; count--) {
		REQUIRE(pthread_create(&thread, NULL, step_once, NULL) == 0);
		REQUIRE(pthread_join(thread, NULL) == 0);
	}
}

UNTRACED static void reopen(void)
{
	REQUIRE(!library || dlclose(library) == 0);
	library = dlopen(library_path, RTLD_NOW);
	REQUIRE(library);
	plugin = *(const char *(**)(void))dlsym(library, "entry");
}

UNTRACED static void call_plugin(long count)
{
	const char *name = "";

	for (long i = 0; i < count; i++)
		name = plugin();
	printf("%s=%ld\n", name, count);
}

UNTRACED static void linger(void)
{
	char text[32];

	/* NOLINTBEGIN: what vfork forbids is the point. */
	if (vfork() == 0) {
		const int length = snprintf(text, sizeof(text), "%d\n", getpid());

		_exit(write(STDOUT_FILENO, text, length) < 0 || read(STDIN_FILENO, text, 1) < 0);
	}
	/* NOLINTEND */
	wait(NULL);
	puts("done");
}

UNTRACED static void *serve(void *greeting)
{
	char line[sizeof(library_path)];
	pthread_t heir;

	for (puts(greeting); fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
		char *rest = line;
		const char *verb = strsep(&rest, " \n"), *word = strsep(&rest, "\n");

		if (strcmp(verb, "run") == 0) {
			for (long i = number(word); i > 0; i--)
				step(0);
			print_counts();
		} else if (strcmp(verb, "threads") == 0) {
			run_threads(number(word));
			print_counts();
		} else if (strcmp(verb, "open") == 0) {
			snprintf(library_path, sizeof(library_path), "%s", word);
			reopen();
			printf("%p\n", (void *)plugin);
		} else if (strcmp(verb, "call") == 0) {
			call_plugin(number(word));
		} else if (strcmp(verb, "churn") == 0) {
			for (long i = number(word); i > 0; i--, usleep(1000))
				reopen();
			puts("done");
		} else if (strcmp(verb, "fork") == 0) {
			if (fork() > 0)
				exit(wait(NULL) < 0);
			printf("%d\n", getpid());
		} else if (strcmp(verb, "vfork") == 0) {
			linger();
		} else if (strcmp(verb, "exec") == 0) {
			REQUIRE(execl(word, word, NULL) == 0);
		} else if (strcmp(verb, "behead") == 0) {
			REQUIRE(pthread_create(&heir, NULL, serve, "done") == 0);
			pthread_exit(NULL);
		} else {
			step(1);
		}
	}
	exit(0);
}

UNTRACED int main(void)
{
	serve("ready");
}
