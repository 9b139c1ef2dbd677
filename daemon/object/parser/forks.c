// SPDX-License-Identifier: GPL-2.0
#include "object/parser/forks.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/macro.h"
#include "object/parser/confine.h"
#include "object/protocol.h"

/* Above those of a child, which therefore arrive with the right numbers: the lowest free ones. */
#define CONTROL_FD PARSER_FDS

/* Returns how many descriptors came; 0 once the daemon has hung up. */
static int receive_fds(void)
{
	union fd_space space = {};
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };

	if (TEMP_FAILURE_RETRY(recvmsg(CONTROL_FD, &message, 0)) <= 0 || !CMSG_FIRSTHDR(&message))
		return 0;
	return (int)((space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
}

static void become_child(int n_fds)
{
	uint64_t size = 0;
	struct stat status;

	close(CONTROL_FD);
	for (int fd = 0; fd < n_fds; fd++)
		if (fstat(fd, &status) == 0)
			size += (uint64_t)status.st_size;
	if (confine_child(size) < 0)
		_exit(EXIT_FAILURE);
}

/* The child is killed if the daemon hangs up first. */
static struct child_end await_child(pid_t pid)
{
	CLEANUP(close) int pidfd = pidfd_open(pid, 0);
	struct pollfd fds[] = { { .fd = pidfd, .events = POLLIN },
				{ .fd = CONTROL_FD, .events = POLLIN } };
	struct child_end end = { .failure = pidfd < 0 ? errno : 0 };

	if (pidfd >= 0)
		TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1));
	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &end.status, 0));
	return end;
}

void forks_serve(void)
{
	const int unconfined = -confine_server();
	int n_fds;

	if (dup2(SERVER_CONTROL_FD, CONTROL_FD) < 0)
		_exit(EXIT_FAILURE);
	close_range(0, CONTROL_FD - 1, 0);
	while ((n_fds = receive_fds())) {
		const pid_t pid = unconfined ? -1 : fork();
		struct child_end end = { .failure = unconfined ?: errno };

		if (pid == 0) {
			become_child(n_fds);
			return;
		}
		close_range(0, CONTROL_FD - 1, 0);
		if (pid > 0)
			end = await_child(pid);
		send(CONTROL_FD, &end, sizeof(end), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}
