// SPDX-License-Identifier: GPL-2.0
/* reexec: says "ready", and then one of its many threads calls exec, again and again. */
#include <pthread.h>
#include <unistd.h>

#include "counted.h"

#define THREADS 16

TRACED void *idle(void *unused)
{
	COUNT();
	pause();
	return unused;
}

UNTRACED static void *again(void *path)
{
	usleep(getpid() % 1000 + 4000);
	execl(path, path, "again", NULL);
	abort();
}

UNTRACED int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc == 1) {
		puts("ready");
		fflush(stdout);
	}
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&thread, NULL, idle, NULL));
	REQUIRE(!pthread_create(&thread, NULL, again, argv[0]));
	pause();
}
