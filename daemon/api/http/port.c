// SPDX-License-Identifier: GPL-2.0
#include "api/http/port.h"

#include <netinet/tcp.h>

#define BACKLOG 128
/* What a client that never reads can pin in the kernel, and for how long after the close. */
#define SEND_BUFFER_BYTES (128 * 1024)
#define UNREAD_MS 15000

int port_describe(struct port *port, const char *address, uint16_t number, struct error *error)
{
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(number) };
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(number) };
	char text[INET6_ADDRSTRLEN];

	port->number = number;
	if (inet_pton(AF_INET, address, &v4.sin_addr) == 1) {
		port->address.v4 = v4;
		snprintf(port->name, sizeof(port->name), "%s:%u", address, number);
	} else if (inet_pton(AF_INET6, address, &v6.sin6_addr) == 1) {
		port->address.v6 = v6;
		snprintf(port->name, sizeof(port->name), "[%s]:%u",
			 inet_ntop(AF_INET6, &v6.sin6_addr, text, sizeof(text)), number);
	} else {
		return error_set(error, -EINVAL, "write it like 127.0.0.1 or [::1]",
				 "'%s' is no numeric address", address);
	}
	return 0;
}

static int explain(const struct port *port, int code, struct error *error)
{
	error_format_errno(error, code, "cannot serve HTTP on %s", port->name);
	if (code == -EADDRINUSE)
		error_remedy(error, "set another port in [http] listen, or see who has this one "
				    "with 'ss -ltnp'");
	else if (code == -EADDRNOTAVAIL || code == -EAFNOSUPPORT)
		error_remedy(error, "set [http] listen to an address of this host");
	else if (code == -EACCES)
		error_remedy(error, "set a port above 1023 in [http] listen");
	return code;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

int port_open(struct port *port, struct error *error)
{
	port->fd =
		socket(port->address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (port->fd < 0 || set_option(port->fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    set_option(port->fd, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES) < 0 ||
	    set_option(port->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, UNREAD_MS) < 0)
		return explain(port, -errno, error);
	return 0;
}

static int start(const struct port *port)
{
	if (bind(port->fd, &port->address.any, sizeof(port->address)) < 0)
		return -errno;
	return listen(port->fd, BACKLOG) < 0 ? -errno : 0;
}

int port_listen(const struct port *port, const struct port *old, struct error *error)
{
	int r = start(port);

	/* A wildcard overlaps the other addresses. A socket that is shut down stays bound. */
	if (r == -EADDRINUSE && old->fd >= 0 && old->number == port->number) {
		shutdown(old->fd, SHUT_RD);
		r = start(port);
		if (r < 0 && listen(old->fd, BACKLOG) < 0)
			return explain(old, -errno, error);
	}
	return r < 0 ? explain(port, r, error) : 0;
}
