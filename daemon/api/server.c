// SPDX-License-Identifier: GPL-2.0
#include "api/server.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <xtrace/bus.h>

#include "api/listener.h"
#include "api/methods.h"
#include "base/log.h"

#define MAX_PEERS 128
#define ACCEPT_PAUSE_US 100000
#define ACCEPTS_PER_PAUSE 1000

struct server {
	sd_event *loop;
	struct methods methods;
	struct listener *listener;
	sd_event_source *accept_source;
	sd_bus *system_bus;
	ARRAY(sd_bus *) peers;
};

/* Not flushed: a peer that has stopped reading must not hold the daemon. */
static void drop_bus(sd_bus *bus)
{
	sd_bus_detach_event(bus);
	sd_bus_close_unref(bus);
}

static int on_disconnected(sd_bus_message *message, void *data, UNUSED sd_bus_error *unused)
{
	sd_bus *bus = sd_bus_message_get_bus(message);
	struct server *server = data;

	/* A peer can send this signal too, which only ends its own connection. */
	for (size_t i = 0; i < server->peers.count; i++) {
		if (server->peers.items[i] == bus) {
			ARRAY_SWAP_REMOVE(&server->peers, i);
			drop_bus(bus);
			return server->methods.is_private ? sd_event_exit(server->loop, 0) : 0;
		}
	}
	if (sd_bus_is_open(bus) <= 0)
		log_warning("the system bus has gone; the socket still serves");
	return 0;
}

static int serve(struct server *server, sd_bus *bus)
{
	int r = methods_register(bus, &server->methods);

	if (r >= 0)
		r = sd_bus_match_signal_async(bus, NULL, NULL, "/org/freedesktop/DBus/Local",
					      "org.freedesktop.DBus.Local", "Disconnected",
					      on_disconnected, NULL, server);
	return r < 0 ? r : sd_bus_attach_event(bus, server->loop, SD_EVENT_PRIORITY_NORMAL);
}

/* Takes @fd, whatever the result. */
static int add_peer(struct server *server, int fd)
{
	CLEANUP(sd_bus_close_unref) sd_bus *bus = NULL;
	sd_id128_t id;
	int r = sd_bus_new(&bus);

	if (r >= 0)
		r = sd_bus_set_fd(bus, fd, fd);
	if (r < 0) {
		close(fd);
		return r;
	}
	r = sd_id128_randomize(&id);
	if (r >= 0)
		r = sd_bus_set_server(bus, true, id);
	if (r >= 0)
		r = sd_bus_start(bus);
	if (r >= 0)
		r = serve(server, bus);
	if (r >= 0)
		r = ARRAY_PUSH(&server->peers, bus);
	if (r >= 0)
		bus = NULL;
	return r;
}

static int on_connection(UNUSED sd_event_source *source, int listener, UNUSED uint32_t events,
			 void *data)
{
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct server *server = data;
	int r;

	if (fd < 0)
		return 0;
	if (server->peers.count == MAX_PEERS) {
		log_warning("refused a client, since %d are connected", MAX_PEERS);
		close(fd);
		return 0;
	}
	r = add_peer(server, fd);
	if (r < 0)
		log_debug("cannot serve a client: %s", strerror(-r));
	return 0;
}

static int serve_socket(struct server *server, struct error *error)
{
	int r = sd_event_add_io(server->loop, &server->accept_source, listener_fd(server->listener),
				EPOLLIN, on_connection, server);

	/* Without a free descriptor accept() fails at once, and would spin. */
	if (r >= 0)
		r = sd_event_source_set_ratelimit(server->accept_source, ACCEPT_PAUSE_US,
						  ACCEPTS_PER_PAUSE);
	return r < 0 ? error_errno(error, r, "cannot wait for clients") : 0;
}

static void join_system_bus(struct server *server)
{
	CLEANUP(sd_bus_close_unref) sd_bus *bus = NULL;
	int r = sd_bus_open_system(&bus);

	if (r < 0) {
		log_info("no system bus (%s); serving the socket alone", strerror(-r));
		return;
	}
	r = serve(server, bus);
	if (r >= 0)
		r = sd_bus_request_name(bus, XTRACE_BUS_NAME, 0);
	if (r >= 0)
		server->system_bus = TAKE_PTR(bus);
	else if (r == -EEXIST)
		log_warning("another daemon owns " XTRACE_BUS_NAME "; serving the socket alone");
	else
		log_warning("the system bus refused the name " XTRACE_BUS_NAME
			    " (%s); serving the socket alone. Is " XTRACE_BUS_NAME
			    ".conf installed?",
			    strerror(-r));
}

static int check_private_fd(struct error *error)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(XTRACE_PRIVATE_FD, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    fcntl(XTRACE_PRIVATE_FD, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(error, -ENOTSOCK, "leave --private to xtracectl",
				 "descriptor %d is not a socket", XTRACE_PRIVATE_FD);
	return 0;
}

static int serve_private(struct server *server, struct error *error)
{
	const int r = add_peer(server, XTRACE_PRIVATE_FD);

	return r < 0 ? error_errno(error, r, "cannot serve xtracectl") : 0;
}

int server_new(sd_event *loop, const struct server_config *config, struct server **server,
	       struct error *error)
{
	CLEANUP(server_free) struct server *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	new->loop = loop;
	new->methods.is_private = config->is_private;
	/* A second daemon is turned away before it has a tracer. */
	r = config->is_private ? check_private_fd(error) :
				 listener_new(config->socket, &new->listener, error);
	if (r >= 0)
		r = service_new(loop, &config->paths, &new->methods.service, error);
	if (r >= 0)
		r = control_new(loop, &new->methods.control, error);
	if (r >= 0)
		r = service_start(new->methods.service, new->methods.control, error);
	if (r >= 0)
		r = config->is_private ? serve_private(new, error) : serve_socket(new, error);
	if (r < 0)
		return r;
	if (config->system_bus)
		join_system_bus(new);
	*server = TAKE_PTR(new);
	return 0;
}

void server_reload(struct server *server)
{
	struct error logged;

	service_reload(server->methods.service, &logged);
}

void server_free(struct server *server)
{
	control_freep(&server->methods.control);
	service_freep(&server->methods.service);
	sd_event_source_disable_unref(server->accept_source);
	listener_freep(&server->listener);
	for (size_t i = 0; i < server->peers.count; i++)
		drop_bus(server->peers.items[i]);
	free(server->peers.items);
	if (server->system_bus)
		drop_bus(server->system_bus);
	free(server);
}
