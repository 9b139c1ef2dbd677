// SPDX-License-Identifier: GPL-2.0
#include "api/server.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/socket.h>
#include <xtrace/bus.h>

#include "api/audit.h"
#include "api/caller.h"
#include "api/listener.h"
#include "api/message.h"
#include "api/methods.h"
#include "api/watchdog.h"
#include "base/log.h"
#include "session/rules/rules.h"

/* Connections past a cap, which are kept to be told so. The oldest makes way for a new one. */
#define MAX_SURPLUS 16
/* Of all the users together who can reach the socket only if its mode was changed. */
#define MAX_STRANGERS 32
#define SEND_BUFFER_BYTES (128 * 1024)
#define ACCEPT_PAUSE_US 100000
#define ACCEPTS_PER_PAUSE 1000
#define REJOIN_US 1000000
#define NAME_PRIMARY_OWNER 1 /* RequestName's answer */

struct peer {
	sd_bus *bus;
	uid_t uid;
	bool surplus;
};

struct server {
	sd_event *loop;
	struct methods methods;
	struct listener *listener;
	sd_event_source *accept_source;
	sd_bus *system_bus;
	sd_event_source *rejoiner; /* exists while the system bus is lost */
	struct watchdog *watchdog;
	ARRAY(struct peer) peers; /* oldest first */
	bool bloated;		  /* by the replies of a peer that is being cut off */
};

/* Not flushed: a peer that has stopped reading must not hold the daemon. */
static void drop_bus(sd_bus *bus)
{
	sd_bus_detach_event(bus);
	sd_bus_close_unref(bus);
}

static void drop_peer(struct server *server, size_t index)
{
	struct peer *peer = &server->peers.items[index];

	drop_bus(peer->bus);
	memmove(peer, peer + 1, (--server->peers.count - index) * sizeof(*peer));
	if (server->bloated)
		malloc_trim(0);
	server->bloated = false;
}

static int serve(struct server *server, sd_bus *bus);
static void lose_system_bus(struct server *server);

static int on_named(sd_bus_message *reply, void *data, UNUSED sd_bus_error *unused)
{
	struct server *server = data;
	uint32_t result;

	if (sd_bus_message_is_method_error(reply, NULL) ||
	    sd_bus_message_read(reply, "u", &result) <= 0 || result != NAME_PRIMARY_OWNER) {
		lose_system_bus(server);
		return 1;
	}
	server->rejoiner = sd_event_source_disable_unref(server->rejoiner);
	log_info("the system bus is back");
	return 1;
}

/* Nothing here waits: a bus that accepts and never answers would outlast the watchdog. */
static int on_rejoin(UNUSED sd_event_source *timer, UNUSED uint64_t now, void *data)
{
	struct server *server = data;

	if (sd_bus_open_system(&server->system_bus) < 0 || serve(server, server->system_bus) < 0 ||
	    sd_bus_request_name_async(server->system_bus, NULL, XTRACE_BUS_NAME, 0, on_named,
				      server) < 0)
		lose_system_bus(server);
	return 0;
}

/* sd-bus never reconnects, and also hangs up after a failure of its own. */
static void lose_system_bus(struct server *server)
{
	if (server->system_bus)
		drop_bus(TAKE_PTR(server->system_bus));
	caller_forget_senders();
	if (server->rejoiner) {
		sd_event_source_set_time_relative(server->rejoiner, REJOIN_US);
		sd_event_source_set_enabled(server->rejoiner, SD_EVENT_ONESHOT);
		return;
	}
	log_warning("the system bus has gone; the socket still serves");
	if (sd_event_add_time_relative(server->loop, &server->rejoiner, CLOCK_MONOTONIC, REJOIN_US,
				       0, on_rejoin, server) < 0)
		log_warning("cannot wait for the system bus; restart xtraced to serve it again");
}

static int on_disconnected(sd_bus_message *message, void *data, UNUSED sd_bus_error *unused)
{
	sd_bus *bus = sd_bus_message_get_bus(message);
	struct server *server = data;

	/* A peer can send this signal too, which only ends its own connection. */
	for (size_t i = 0; i < server->peers.count; i++) {
		if (server->peers.items[i].bus == bus) {
			drop_peer(server, i);
			return server->methods.is_private ? sd_event_exit(server->loop, 0) : 0;
		}
	}
	if (bus == server->system_bus && sd_bus_is_open(bus) <= 0)
		lose_system_bus(server);
	return 0;
}

static int serve(struct server *server, sd_bus *bus)
{
	/* Or the loop would end by waiting for each peer to authenticate and to read. */
	int r = sd_bus_set_close_on_exit(bus, false);

	if (r >= 0)
		r = methods_register(bus, &server->methods);
	if (r >= 0)
		r = sd_bus_match_signal_async(bus, NULL, NULL, "/org/freedesktop/DBus/Local",
					      "org.freedesktop.DBus.Local", "Disconnected",
					      on_disconnected, NULL, server);
	return r < 0 ? r : sd_bus_attach_event(bus, server->loop, SD_EVENT_PRIORITY_NORMAL);
}

/* A filter, since sd-bus answers Introspect and unknown calls itself, and queues 384K replies. */
static int on_peer_message(sd_bus_message *message, void *data, UNUSED sd_bus_error *unused)
{
	sd_bus *bus = sd_bus_message_get_bus(message);
	struct server *server = data;
	uint64_t unsent = 0;

	sd_bus_get_n_queued_write(bus, &unsent);
	if (unsent < UNSENT_MAX)
		return 0;
	server->bloated = true;
	shutdown(sd_bus_get_fd(bus), SHUT_RDWR);
	return 1;
}

static int on_surplus_message(sd_bus_message *message, UNUSED void *data,
			      UNUSED sd_bus_error *unused)
{
	struct error error;

	if (sd_bus_message_is_method_call(message, NULL, NULL) <= 0)
		return 0;
	error_format(&error, "close some, and connect again",
		     "this user is at the limit of connections to xtraced");
	message_reply_error(message, -ENOBUFS, &error);
	return 1;
}

/* Takes @fd, whatever the result. */
static int add_peer(struct server *server, int fd, uid_t uid, bool surplus)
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
	/* That has asked for 8 MiB, which a peer that never reads would pin in the kernel. */
	if (r >= 0)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES }, sizeof(int));
	if (r >= 0)
		r = serve(server, bus);
	if (r >= 0 && surplus)
		r = sd_bus_add_filter(bus, NULL, on_surplus_message, NULL);
	/* The last filter runs first. */
	if (r >= 0)
		r = sd_bus_add_filter(bus, NULL, on_peer_message, server);
	if (r >= 0)
		r = ARRAY_PUSH(&server->peers, (struct peer){ bus, uid, surplus });
	if (r >= 0)
		bus = NULL;
	return r;
}

static bool has_room(const struct server *server, uid_t uid)
{
	size_t own = 0, strangers = 0;

	for (size_t i = 0; i < server->peers.count; i++) {
		const struct peer *peer = &server->peers.items[i];

		own += !peer->surplus && peer->uid == uid;
		strangers += !peer->surplus && !uid_is_trusted(peer->uid);
	}
	return own < caps_of(uid)->connections &&
	       (uid_is_trusted(uid) || strangers < MAX_STRANGERS);
}

static void make_way_for_surplus(struct server *server, uid_t uid)
{
	struct client *client = clients_get(&server->methods.clients, uid);
	size_t count = 0;

	if (client && client_logs_refusal(client))
		log_warning("audit: uid %u is refused at the limit of connections", uid);
	for (size_t i = server->peers.count; i-- > 0;)
		if (server->peers.items[i].surplus && ++count >= MAX_SURPLUS)
			drop_peer(server, i);
}

static int on_connection(UNUSED sd_event_source *source, int listener, UNUSED uint32_t events,
			 void *data)
{
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct server *server = data;
	struct ucred peer;
	socklen_t size = sizeof(peer);
	bool surplus;
	int r;

	if (fd < 0)
		return 0;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
		close(fd);
		return 0;
	}
	surplus = !has_room(server, peer.uid);
	if (surplus)
		make_way_for_surplus(server, peer.uid);
	r = add_peer(server, fd, peer.uid, surplus);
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
	const int r = add_peer(server, XTRACE_PRIVATE_FD, geteuid(), false);

	return r < 0 ? error_errno(error, r, "cannot serve xtracectl") : 0;
}

int server_new(sd_event *loop, const struct server_config *config, struct server **server,
	       struct error *error)
{
	CLEANUP(server_free) struct server *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	rules_set_witness(audit_rule);
	new->loop = loop;
	new->methods.clients.loop = loop;
	new->methods.is_private = config->is_private;
	/* A second daemon is turned away before it has a tracer. */
	r = config->is_private ? check_private_fd(error) :
				 listener_new(config->socket, &new->listener, error);
	if (r >= 0)
		r = service_new(loop, &config->paths, &new->methods.service, error);
	if (r >= 0)
		r = control_new(loop, &new->methods.control, error);
	if (r >= 0 && !config->is_private)
		r = watchdog_new(loop, new->methods.control, &new->watchdog, error);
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

void server_reload(struct server *server, uid_t sender_uid, pid_t sender_pid)
{
	const struct caller sender = { .uid = sender_uid,
				       .login_uid = NO_LOGIN,
				       .pid = sender_pid };
	struct error error;

	audit_signal(&sender, service_reload(server->methods.service, &error), &error);
}

void server_free(struct server *server)
{
	methods_stop(&server->methods);
	control_freep(&server->methods.control);
	watchdog_freep(&server->watchdog);
	methods_clear(&server->methods);
	service_freep(&server->methods.service);
	sd_event_source_disable_unref(server->accept_source);
	listener_freep(&server->listener);
	for (size_t i = 0; i < server->peers.count; i++)
		drop_bus(server->peers.items[i].bus);
	free(server->peers.items);
	sd_event_source_disable_unref(server->rejoiner);
	if (server->system_bus)
		drop_bus(server->system_bus);
	free(server);
}
