// SPDX-License-Identifier: GPL-2.0
/* Finding the service, and starting a private daemon. */
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <xtrace/bus.h>

#include "agent.h"
#include "client.h"

#define DAEMON "xtraced"
#define START_IT "start xtraced, or use 'xtracectl record', which needs no daemon"

/* Takes @fd, whatever the result. */
static int open_peer(struct client *client, int fd, struct error *error)
{
	int r = sd_bus_new(&client->bus);

	if (r >= 0)
		r = sd_bus_set_fd(client->bus, fd, fd);
	if (r >= 0)
		r = sd_bus_start(client->bus);
	else
		close(fd);
	return r < 0 ? error_errno(error, r, "cannot talk to " DAEMON) : 0;
}

static int open_socket(struct client *client, const char *path, struct error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	CLEANUP(close) int fd = -1;

	if (strlen(path) >= sizeof(address.sun_path))
		return error_set(error, -ENAMETOOLONG, "use a shorter path",
				 "a socket's path must have at most %zu bytes",
				 sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, strlen(path) + 1);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return open_peer(client, TAKE_FD(fd), error);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return error_set(error, -ECONNREFUSED, START_IT,
				 DAEMON " is not running: no daemon listens on %s", path);
	if (errno == EACCES || errno == EPERM)
		return error_set(error, -EACCES,
				 "run as root, or use 'xtracectl record', which needs no privilege",
				 "no permission to use the socket of " DAEMON ", %s", path);
	return error_errno(error, -errno, "cannot connect to %s", path);
}

/* This is the only call that may have the bus start the service. */
static int ping(struct client *client, bool starts)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *call = NULL;
	CLEANUP(sd_bus_message_unref) sd_bus_message *reply = NULL;
	int r = sd_bus_message_new_method_call(client->bus, &call, XTRACE_BUS_NAME, XTRACE_BUS_PATH,
					       "org.freedesktop.DBus.Peer", "Ping");

	if (r >= 0)
		r = sd_bus_message_set_auto_start(call, starts);
	if (r >= 0)
		r = sd_bus_call(client->bus, call, 0, NULL, &reply);
	if (r < 0)
		return r;
	client->owner = strdup(sd_bus_message_get_sender(reply) ?: "");
	return client->owner ? 0 : -ENOMEM;
}

static bool open_system_bus(struct client *client, const struct arguments *arguments, bool starts)
{
	if (sd_bus_open_system(&client->bus) < 0 || ping(client, starts) < 0) {
		client_close(client);
		return false;
	}
	if (!arguments->no_ask_password && geteuid() != 0) {
		sd_bus_set_allow_interactive_authorization(client->bus, true);
		client->agent = agent_start();
	}
	return true;
}

static int open_service(struct client *client, const struct arguments *arguments, bool starts,
			struct error *error)
{
	const char *path = arguments->socket ?: getenv(XTRACE_SOCKET_VARIABLE);
	int r;

	if (arguments->system_bus)
		return open_system_bus(client, arguments, starts) ?
			       0 :
			       error_set(error, -ECONNREFUSED, START_IT,
					 DAEMON " is not running on the system bus");
	if (path && *path)
		return open_socket(client, path, error);
	r = open_socket(client, XTRACE_SOCKET_PATH, error);
	return r < 0 && !client->bus && open_system_bus(client, arguments, starts) ? 0 : r;
}

int client_open_service(struct client *client, const struct arguments *arguments,
			struct error *error)
{
	return open_service(client, arguments, true, error);
}

int client_open_running(struct client *client, const struct arguments *arguments,
			struct error *error)
{
	return open_service(client, arguments, false, error);
}

int client_open_quietly(struct client *client, const struct arguments *arguments)
{
	const char *path = arguments->socket ?: getenv(XTRACE_SOCKET_VARIABLE);
	struct error ignored;

	if (!arguments->system_bus && path && *path)
		return open_socket(client, path, &ignored);
	if (!arguments->system_bus && open_socket(client, XTRACE_SOCKET_PATH, &ignored) == 0)
		return 0;
	client_close(client);
	return sd_bus_open_system(&client->bus);
}

/* A session of its own keeps the terminal's signals from it, and it gets no descriptor of ours. */
static int spawn(const char *path, int fd, pid_t *pid)
{
	char *const argv[] = { DAEMON, "--private", NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int r;

	posix_spawnattr_init(&attributes);
	posix_spawn_file_actions_init(&actions);
	r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	r = r ?: posix_spawn_file_actions_adddup2(&actions, fd, XTRACE_PRIVATE_FD);
	r = r ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	r = r ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
	r = r ?: posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDERR_FILENO);
	r = r ?: posix_spawn_file_actions_addclosefrom_np(&actions, XTRACE_PRIVATE_FD + 1);
	r = r ?: posix_spawnp(pid, path, &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -r;
}

static int daemon_places(struct strings *places)
{
	CLEANUP(free) char *own = realpath("/proc/self/exe", NULL);
	const char *slash = own ? strrchr(own, '/') : NULL;

	if (slash && (strings_addf(places, "%.*s/" DAEMON, (int)(slash - own), own) < 0 ||
		      strings_addf(places, "%.*s/../sbin/" DAEMON, (int)(slash - own), own) < 0))
		return -ENOMEM;
	return strings_add(places, DAEMON)			      ?:
		       strings_add(places, "/usr/local/sbin/" DAEMON) ?:
		       strings_add(places, "/usr/sbin/" DAEMON);
}

static int start_daemon(int fd, pid_t *pid, struct error *error)
{
	CLEANUP(strings_clear) struct strings places = {};

	if (daemon_places(&places) < 0)
		return error_memory(error);
	for (size_t i = 0; i < places.count; i++) {
		const int r = spawn(places.items[i], fd, pid);

		if (r == 0)
			return 0;
		/* A search of PATH gives EACCES for a directory that is closed to this user. */
		if (r != -ENOENT && r != -ENOTDIR && r != -EACCES)
			return error_errno(error, r, "cannot start %s", places.items[i]);
	}
	return error_set(error, -ENOENT, "install it beside xtracectl or on PATH",
			 "cannot find a program " DAEMON " to run");
}

int client_open_private(struct client *client, struct error *error)
{
	int ends[2], r;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(error, -errno, "cannot make a socket for " DAEMON);
	r = start_daemon(ends[1], &client->daemon, error);
	close(ends[1]);
	if (r >= 0)
		return open_peer(client, ends[0], error);
	close(ends[0]);
	return r;
}

void client_close(struct client *client)
{
	sd_bus_close_unref(client->bus);
	free(client->owner);
	agent_stop(client->agent);
	if (client->daemon > 0)
		TEMP_FAILURE_RETRY(waitpid(client->daemon, NULL, 0));
	*client = (struct client){};
}
