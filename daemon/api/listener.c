// SPDX-License-Identifier: GPL-2.0
#include "api/listener.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <xtrace/bus.h>

#define LOCK_SUFFIX ".lock"
#define OTHER_PATH "choose another path with --socket"
#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

struct listener {
	struct sockaddr_un address;
	char lock_path[sizeof(struct sockaddr_un) + sizeof(LOCK_SUFFIX)];
	int lock;
	int fd;
	bool bound;
};

static int in_use(const char *path, struct error *error)
{
	return error_set(error, -EADDRINUSE, "use that one, stop it, or " OTHER_PATH,
			 "another daemon is already running on %s", path);
}

static int cannot_listen(const char *path, int code, struct error *error)
{
	error_format_errno(error, code, "cannot listen on %s", path);
	if (code == -EACCES || code == -EPERM || code == -EROFS)
		error_remedy(error, "run as root, or " OTHER_PATH);
	return code;
}

/* Two daemons that start at once must not each take the other's socket for a stale one. */
static int take_lock(struct listener *listener, struct error *error)
{
	const char *path = listener->address.sun_path;

	snprintf(listener->lock_path, sizeof(listener->lock_path), "%s" LOCK_SUFFIX, path);
	for (;;) {
		CLEANUP(close)
		int fd = open(listener->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
		struct stat status;

		if (fd < 0)
			return cannot_listen(path, -errno, error);
		if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0)
			return errno == EWOULDBLOCK ? in_use(path, error) :
						      cannot_listen(path, -errno, error);
		/* A daemon that was just leaving has removed the file that we locked. */
		if (status.st_nlink > 0) {
			listener->lock = TAKE_FD(fd);
			return 0;
		}
	}
}

static int remove_stale(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	CLEANUP(close) int probe = -1;
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, -EEXIST, "remove it, or " OTHER_PATH,
				 "%s exists and is not a socket", path);
	probe = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (probe < 0)
		return cannot_listen(path, -errno, error);
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	    errno == EAGAIN)
		return in_use(path, error);
	if (errno != ECONNREFUSED || unlink(path) < 0)
		return cannot_listen(path, -errno, error);
	return 0;
}

static int start_listening(struct listener *listener, struct error *error)
{
	const struct sockaddr_un *address = &listener->address;

	/* The file takes its mode from the socket, so it is never open to others. */
	listener->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	listener->bound =
		listener->fd >= 0 && fchmod(listener->fd, 0600) == 0 &&
		bind(listener->fd, (const struct sockaddr *)address, sizeof(*address)) == 0;
	if (!listener->bound || listen(listener->fd, SOMAXCONN) < 0)
		return cannot_listen(address->sun_path, -errno, error);
	return 0;
}

int listener_new(const char *path, struct listener **listener, struct error *error)
{
	CLEANUP(listener_free) struct listener *new = malloc(sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	*new = (struct listener){ .address.sun_family = AF_UNIX, .lock = -1, .fd = -1 };
	if (!*path || strlen(path) >= sizeof(new->address.sun_path))
		return error_set(error, -EINVAL, OTHER_PATH,
				 "a socket's path must have 1 to %zu bytes",
				 sizeof(new->address.sun_path) - 1);
	memcpy(new->address.sun_path, path, strlen(path) + 1);
	if (strcmp(path, XTRACE_SOCKET_PATH) == 0 && mkdir(XTRACE_RUN_DIRECTORY, 0755) < 0 &&
	    errno != EEXIST)
		return cannot_listen(path, -errno, error);
	r = take_lock(new, error);
	if (r >= 0)
		r = remove_stale(&new->address, error);
	if (r >= 0)
		r = start_listening(new, error);
	if (r >= 0)
		*listener = TAKE_PTR(new);
	return r;
}

void listener_free(struct listener *listener)
{
	if (listener->bound)
		unlink(listener->address.sun_path);
	if (listener->lock >= 0)
		unlink(listener->lock_path);
	closep(&listener->fd);
	closep(&listener->lock);
	free(listener);
}

int listener_fd(const struct listener *listener)
{
	return listener->fd;
}
