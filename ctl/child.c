// SPDX-License-Identifier: GPL-2.0
#include "child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "program.h"

struct child {
	pid_t pid;   /* 0 once it is reaped */
	int channel; /* a byte from us releases it; an errno from it says that exec failed */
};

static _Noreturn void child_main(const char *path, char **argv, pid_t tracer, int channel)
{
	char go;
	int code;

	/* Yama lets only an ancestor trace us otherwise. Without Yama this fails, and is not
	 * needed. */
	prctl(PR_SET_PTRACER, (unsigned long)tracer, 0, 0, 0);
	if (send(channel, "", 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(EXIT_FAILURE);
	execv(path, argv);
	code = errno;
	send(channel, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_new(const char *path, char **argv, pid_t tracer, struct child **child,
	      struct error *error)
{
	CLEANUP(child_free) struct child *new = calloc(1, sizeof(*new));
	CLEANUP(close) int theirs = -1;
	sighandler_t inherited;
	int ends[2];
	char ready;

	if (!new)
		return error_memory(error);
	new->channel = -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, -errno, "cannot start %s", path);
	new->channel = ends[0];
	theirs = ends[1];
	/* If it is ignored here, the child leaves no status. */
	inherited = signal(SIGCHLD, SIG_DFL);
	new->pid = fork();
	if (new->pid < 0)
		return error_errno(error, -errno, "cannot start %s", path);
	if (new->pid == 0) {
		signal(SIGCHLD, inherited);
		close(new->channel);
		child_main(path, argv, tracer, theirs);
	}
	closep(&theirs);
	/* The tracer must not come before the child has allowed it. */
	if (TEMP_FAILURE_RETRY(read(new->channel, &ready, 1)) != 1)
		return error_errno(error, -ESRCH, "cannot start %s", path);
	*child = TAKE_PTR(new);
	return 0;
}

void child_free(struct child *child)
{
	if (child->pid > 0) {
		kill(child->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
	}
	closep(&child->channel);
	free(child);
}

pid_t child_pid(const struct child *child)
{
	return child->pid;
}

static int wait_forwarding(pid_t pid, const sigset_t *signals)
{
	int status = W_EXITCODE(EXIT_FAILURE, 0);

	while (waitpid(pid, &status, WNOHANG) == 0) {
		const int signal = sigwaitinfo(signals, NULL);

		if (signal == SIGTERM || signal == SIGHUP)
			kill(pid, signal);
	}
	return status;
}

int child_run(struct child *child)
{
	static const int taken[] = { SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	sigset_t signals, before;
	int status, code;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaddset(&signals, taken[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	send(child->channel, "", 1, MSG_NOSIGNAL);
	status = wait_forwarding(child->pid, &signals);
	child->pid = 0;
	/* What ended the child may be pending here too, and must not cost the results. */
	while (sigtimedwait(&signals, NULL, &(struct timespec){}) > 0)
		continue;
	sigprocmask(SIG_SETMASK, &before, NULL);
	return recv(child->channel, &code, sizeof(code), MSG_DONTWAIT) == sizeof(code) ? -code :
											 status;
}
