// SPDX-License-Identifier: GPL-2.0
#include "object/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-event.h>

#include "base/macro.h"

#define IDLE_US (10 * UINT64_C(1000000))
#define STOP_PATIENCE_MS 1000

static struct {
	pid_t owner; /* a fork of the owner must leave the server alone */
	int control, pidfd;
	sd_event_source *idle;
} server = { .control = -1, .pidfd = -1 };

/* A program that does not know the parser's argument would run as itself again, without end. */
static bool can_be_parser;

void server_permit(void)
{
	can_be_parser = true;
}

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

static int spawn(int control, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	int r = posix_spawn_file_actions_init(&actions);

	if (r)
		return -r;
	r = posix_spawn_file_actions_adddup2(&actions, control, SERVER_CONTROL_FD);
	if (!r)
		r = posix_spawn_file_actions_addclosefrom_np(&actions, SERVER_CONTROL_FD + 1);
	if (!r)
		r = spawn_with(&actions, pid);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

void server_stop(void)
{
	siginfo_t end;

	if (server.pidfd >= 0 && server.owner == getpid()) {
		/* On this it kills and reaps its child, which a signal would not let it do. */
		shutdown(server.control, SHUT_RDWR);
		poll(&(struct pollfd){ .fd = server.pidfd, .events = POLLIN }, 1, STOP_PATIENCE_MS);
		pidfd_send_signal(server.pidfd, SIGKILL, NULL, 0);
		TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)server.pidfd, &end, WEXITED));
		server.idle = sd_event_source_disable_unref(server.idle);
	}
	closep(&server.control);
	closep(&server.pidfd);
}

static int server_start(void)
{
	int pair[2], r;
	pid_t pid = 0;

	if (!can_be_parser)
		return -ENOEXEC;
	server_stop();
	if (!server.owner && atexit(server_stop))
		return -ENOMEM;
	server.owner = getpid();
	server.idle = NULL;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	r = spawn(pair[1], &pid);
	close(pair[1]);
	server.control = pair[0];
	server.pidfd = r < 0 ? -1 : pidfd_open(pid, 0);
	if (r == 0 && server.pidfd < 0) {
		r = -errno;
		kill(pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	}
	if (r < 0)
		closep(&server.control);
	return r;
}

static int on_idle(sd_event_source *source UNUSED, uint64_t now UNUSED, void *data UNUSED)
{
	server_stop();
	return 0;
}

/* Without a timer the server merely stays. */
static void put_off_stop(void)
{
	sd_event *loop = NULL;

	server.idle = sd_event_source_disable_unref(server.idle);
	if (sd_event_default(NULL) <= 0 || sd_event_default(&loop) < 0)
		return;
	sd_event_add_time_relative(loop, &server.idle, CLOCK_MONOTONIC, IDLE_US, 0, on_idle, NULL);
	sd_event_unref(loop);
}

static int send_fds(const int *fds, size_t n_fds)
{
	union fd_space space = {};
	const struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
					.msg_iovlen = 1,
					.msg_control = &space,
					.msg_controllen = CMSG_SPACE(n_fds * sizeof(*fds)) };

	space.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(n_fds * sizeof(*fds)),
					 .cmsg_level = SOL_SOCKET,
					 .cmsg_type = SCM_RIGHTS };
	memcpy(space.bytes + CMSG_LEN(0), fds, n_fds * sizeof(*fds));
	return sendmsg(server.control, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int server_fork(const int *fds, size_t n_fds)
{
	int r = server.owner == getpid() ? send_fds(fds, n_fds) : -ESRCH;

	if (r < 0)
		r = server_start() ?: send_fds(fds, n_fds);
	if (r < 0)
		return r;
	put_off_stop();
	return server.control;
}
