// SPDX-License-Identifier: GPL-2.0
/*
 * streams STATUS: copies its input to its output, writes a line to standard error, and ends with
 * STATUS, or by that signal if it is negative. "streams" alone prints what it inherited.
 */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "counted.h"

#define DESCRIPTORS_CHECKED 256

TRACED void copy(int byte)
{
	COUNT();
	REQUIRE(putchar(byte) != EOF);
}

UNTRACED static void print_inheritance(void)
{
	struct sigaction action;
	sigset_t blocked;

	for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("descriptor %d\n", fd);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int signal = 1; signal < SIGRTMIN; signal++) {
		if (sigismember(&blocked, signal) > 0)
			printf("blocks %d\n", signal);
		if (!sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN)
			printf("ignores %d\n", signal);
	}
	for (char **variable = environ; *variable; variable++)
		puts(*variable);
}

UNTRACED int main(int argc, char **argv)
{
	int byte, status;

	if (argc < 2) {
		print_inheritance();
		return 0;
	}
	while ((byte = getchar()) != EOF)
		copy(byte);
	fflush(stdout);
	fputs("from the command\n", stderr);
	status = number(argv[1]);
	if (status < 0)
		raise(-status);
	return status;
}
