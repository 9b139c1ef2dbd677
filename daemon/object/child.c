// SPDX-License-Identifier: GPL-2.0
#include "object/child.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/clock.h"
#include "object/server.h"

#define RECEIVE_STEP 65536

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
static int converse(int socket, int control, const struct message *question, uint64_t deadline,
		    struct message *answer)
{
	struct pollfd fds[] = { { .fd = socket }, { .fd = control, .events = POLLIN } };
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

static int explain(int r, const struct child_end *end, const char *path, struct error *error)
{
	static const char remedy[] = "check the file with 'readelf -a'; if it is sound, "
				     "select fewer functions and report this message";

	if (r == -ETIMEDOUT)
		return error_set(error, r, remedy, "the parser timed out on %s", path);
	if (r == -EMSGSIZE)
		return error_set(error, r, "select fewer functions",
				 "the description of the functions of %s exceeds %u MB", path,
				 ANSWER_SIZE_MAX >> 20);
	if (r < 0)
		return error_errno(error, r, "cannot talk to the parser of %s", path);
	if (end->failure == EPERM)
		return error_set(error, -EPERM, "give xtraced CAP_SETUID and CAP_SETGID",
				 "the parser cannot give up root");
	if (end->failure)
		return error_errno(error, -end->failure, "cannot start a parser for %s", path);
	if (WIFSIGNALED(end->status))
		return error_set(error, -ENOEXEC, remedy, "the parser crashed on %s: %s", path,
				 strsignal(WTERMSIG(end->status)));
	if (end->status)
		return error_set(error, -ENOEXEC, remedy, "the parser gave up on %s with status %d",
				 path, WEXITSTATUS(end->status));
	return 0;
}

static int start_child(const struct child_files *files, int socket)
{
	const int fds[] = { [PARSER_FILE_FD] = files->object,
			    [PARSER_SOCKET_FD] = socket,
			    [PARSER_DEBUG_FD] = files->debug };

	return server_fork(fds, files->debug < 0 ? PARSER_DEBUG_FD : PARSER_FDS);
}

int child_ask(const struct child_files *files, const char *path, const struct message *question,
	      unsigned int timeout_ms, struct message *answer, struct error *error)
{
	const uint64_t deadline = now_ns() + timeout_ms * NS_PER_MS;
	CLEANUP(close) int socket = -1;
	struct child_end end = {};
	int pair[2], control, r;

	if (question->failed)
		return error_memory(error);
	if (question->count > QUESTION_SIZE_MAX)
		return error_set(error, -E2BIG, "use globs in place of long lists of names",
				 "the patterns exceed %u MB", QUESTION_SIZE_MAX >> 20);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_errno(error, -errno, "cannot start a parser for %s", path);
	socket = pair[0];
	control = start_child(files, pair[1]);
	close(pair[1]);
	if (control < 0)
		return error_errno(error, control, "cannot start /proc/self/exe to parse %s", path);

	r = converse(socket, control, question, deadline, answer);
	if (r == 0 && recv(control, &end, sizeof(end), MSG_DONTWAIT) != sizeof(end))
		r = -EPIPE;
	if (r < 0 || end.failure)
		server_stop();
	return explain(r, &end, path, error);
}
