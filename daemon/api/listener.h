/* SPDX-License-Identifier: GPL-2.0 */
/* The daemon's own socket, which only its owner can reach and only one daemon can hold. */
#pragma once

#include "base/error.h"

struct listener;

/* Replaces a socket that a dead daemon left, and nothing else. */
int listener_new(const char *path, struct listener **listener, struct error *error);

/* Removes the socket. */
void listener_free(struct listener *listener);
DEFINE_CLEANUP(struct listener *, listener_free)

/* It does not block. */
int listener_fd(const struct listener *listener);
