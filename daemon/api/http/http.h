/* SPDX-License-Identifier: GPL-2.0 */
/* The read-only HTTP interface of Documentation/fleet.rst. It belongs to the main thread. */
#pragma once

#include "api/control.h"
#include "config/config.h"

struct http;

/* It is off, and holds no descriptor, until settings turn it on. */
int http_new(sd_event *loop, struct control *control, struct http **http, struct error *error);

/* After control_free(). */
void http_free(struct http *http);
DEFINE_CLEANUP(struct http *, http_free)

/* Another address ends every connection. After a failure nothing has changed. */
int http_configure(struct http *http, const struct http_settings *settings, struct error *error);
