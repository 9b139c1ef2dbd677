// SPDX-License-Identifier: GPL-2.0
#include "object/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/clock.h"
#include "object/protocol.h"

#define RECEIVE_STEP 65536
#define FIRST_FREE_FD 3

/* The one variable without which this program may be unable to start again. */
static char *library_path(void)
{
	static const char prefix[] = "LD_LIBRARY_PATH=";

	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, prefix, strlen(prefix)) == 0)
			return *entry;
	return NULL;
}

/* A session of its own keeps the child from the terminal and its signals. */
static int spawn_with(const posix_spawn_file_actions_t *actions, pid_t *pid)
{
	char *const argv[] = { "xtraced", PARSER_ARGUMENT, NULL };
	char *const envp[] = { library_path(), NULL };
	posix_spawnattr_t attributes;
	sigset_t all, none;
	int r = posix_spawnattr_init(&attributes);

	if (r)
		return r;
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSIGMASK);
	r = posix_spawn(pid, "/proc/self/exe", actions, &attributes, argv, envp);
	posix_spawnattr_destroy(&attributes);
	return r;
}

static int spawn(int file, int socket, pid_t *pid)
{
	/* Out of the way of the first dup2(), even if the daemon has no standard input. */
	CLEANUP(close) int moved = fcntl(socket, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
	posix_spawn_file_actions_t actions;
	int r = moved < 0 ? errno : posix_spawn_file_actions_init(&actions);

	if (r)
		return -r;
	r = posix_spawn_file_actions_adddup2(&actions, file, PARSER_FILE_FD);
	if (!r)
		r = posix_spawn_file_actions_adddup2(&actions, moved, PARSER_SOCKET_FD);
	if (!r)
		r = posix_spawn_file_actions_addclosefrom_np(&actions, PARSER_SOCKET_FD + 1);
	if (!r)
		r = spawn_with(&actions, pid);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

/* A child that stops listening has its reason in its answer or its exit status. */
static void send_some(int socket, const struct message *question, size_t *sent)
{
	const ssize_t done = send(socket, question->items + *sent, question->count - *sent,
				  MSG_DONTWAIT | MSG_NOSIGNAL);

	if (done >= 0)
		*sent += (size_t)done;
	else if (errno != EAGAIN && errno != EINTR)
		*sent = question->count;
	if (*sent == question->count)
		shutdown(socket, SHUT_WR);
}

/* Take all that has arrived. Returns 1 at the end of the stream, 0 before it. */
static int receive_some(int socket, struct message *answer)
{
	while (answer->count <= ANSWER_SIZE_MAX) {
		ssize_t done;

		if (ARRAY_RESERVE(answer, answer->count + RECEIVE_STEP) < 0)
			return -ENOMEM;
		done = recv(socket, answer->items + answer->count, RECEIVE_STEP, MSG_DONTWAIT);
		if (done == 0 || (done < 0 && errno == ECONNRESET))
			return 1;
		if (done < 0)
			return errno == EAGAIN ? 0 : -errno;
		answer->count += (size_t)done;
	}
	return -EMSGSIZE;
}

/* Returns 0 once the child has ended and all that it wrote is in @answer. */
static int converse(int socket, int pidfd, const struct message *question, uint64_t deadline,
		    struct message *answer)
{
	struct pollfd fds[] = { { .fd = socket }, { .fd = pidfd, .events = POLLIN } };
	size_t sent = 0;

	while (!fds[1].revents) {
		const uint64_t now = now_ns();
		const struct timespec left = timespec_from_ns(deadline - now);
		int r;

		if (now >= deadline)
			return -ETIMEDOUT;
		if (sent < question->count)
			send_some(socket, question, &sent);
		fds[0].events = sent < question->count ? POLLIN | POLLOUT : POLLIN;
		if (ppoll(fds, ARRAY_SIZE(fds), &left, NULL) < 0 && errno != EINTR)
			return -errno;
		r = receive_some(socket, answer);
		if (r < 0)
			return r;
		if (r)
			fds[0].fd = -1;
	}
	return 0;
}

static int explain(int r, const siginfo_t *end, const char *path, struct error *error)
{
	static const char remedy[] = "check the file with 'readelf -a'; if it is sound, "
				     "select fewer functions and report this message";
	const bool killed = end->si_code == CLD_KILLED || end->si_code == CLD_DUMPED;

	if (r == -ETIMEDOUT)
		return error_set(error, r, remedy, "the parser timed out on %s", path);
	if (r == -EMSGSIZE)
		return error_set(error, r, "select fewer functions",
				 "the description of the functions of %s exceeds %u MB", path,
				 ANSWER_SIZE_MAX >> 20);
	if (r < 0)
		return error_errno(error, r, "cannot talk to the parser of %s", path);
	if (killed)
		return error_set(error, -ENOEXEC, remedy, "the parser crashed on %s: %s", path,
				 strsignal(end->si_status));
	if (end->si_status)
		return error_set(error, -ENOEXEC, remedy, "the parser gave up on %s with status %d",
				 path, end->si_status);
	return 0;
}

int child_ask(int fd, const char *path, const struct message *question, unsigned int timeout_ms,
	      struct message *answer, struct error *error)
{
	const uint64_t deadline = now_ns() + timeout_ms * NS_PER_MS;
	CLEANUP(close) int socket = -1;
	CLEANUP(close) int pidfd = -1;
	siginfo_t end = {};
	int pair[2], r;
	pid_t pid = 0;

	if (question->failed)
		return error_memory(error);
	if (question->count > QUESTION_SIZE_MAX)
		return error_set(error, -E2BIG, "use globs in place of long lists of names",
				 "the patterns exceed %u MB", QUESTION_SIZE_MAX >> 20);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, -errno, "cannot start a parser for %s", path);
	socket = pair[0];
	r = spawn(fd, pair[1], &pid);
	close(pair[1]);
	if (r < 0)
		return error_errno(error, r, "cannot start /proc/self/exe to parse %s", path);

	pidfd = pidfd_open(pid, 0);
	r = pidfd < 0 ? -errno : converse(socket, pidfd, question, deadline, answer);
	if (pidfd >= 0) {
		pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
		TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, &end, WEXITED));
	} else if (r != -ESRCH) {
		kill(pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &end, WEXITED));
	}
	return explain(r, &end, path, error);
}
