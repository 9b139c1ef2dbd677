/* SPDX-License-Identifier: GPL-2.0 */
/* A listening TCP socket. */
#pragma once

#include <arpa/inet.h>

#include "base/error.h"

struct port {
	char name[INET6_ADDRSTRLEN + sizeof("[]:65535")]; /* equal for equal addresses */
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;
	uint16_t number;
	int fd; /* the caller's to close */
};

/* The three steps, in order. @address is numeric. */
int port_describe(struct port *port, const char *address, uint16_t number, struct error *error);
int port_open(struct port *port, struct error *error);

/* @old, if it is open, may have to give way. It listens still after a failure. */
int port_listen(const struct port *port, const struct port *old, struct error *error);
