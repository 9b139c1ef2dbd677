/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Connections, each with one request. libmicrohttpd speaks the protocol from the main loop and
 * never blocks. Its own timeouts start anew with every byte, so the deadlines are kept here.
 */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

#include "base/error.h"

struct visits;
struct visit;

/* Gets every GET and HEAD, and must answer @visit or make it wait. */
typedef void visit_router(void *context, struct visit *visit, const char *path);

int visits_new(sd_event *loop, visit_router *route, void *context, struct visits **visits);

/* After visits_cut_all(). */
void visits_free(struct visits *visits);
DEFINE_CLEANUP(struct visits *, visits_free)

/* Take a connection from @listener. If there are too many, an older one makes room. */
void visits_accept(struct visits *visits, int listener);

/* @visits may be NULL. */
void visits_cut_all(struct visits *visits);

/* Connections that were too slow or too many. */
uint64_t visits_cut_off(const struct visits *visits);

struct MHD_Connection *visit_connection(const struct visit *visit);

/* Whoever owes a visit its answer. */
struct waiter {
	struct visit *visit; /* NULL once it is answered or gone */
	/* If set, the client's hanging up ends the visit. It is called at any end but an answer. */
	void (*abandoned)(struct waiter *waiter);
};

/* The answer comes later, and should take about @span_ns. */
void visit_wait(struct visit *visit, struct waiter *waiter, uint64_t span_ns);

/* The answers. Each does nothing to a NULL @visit, and the visit may be gone afterwards. */
void visit_say(struct visit *visit, unsigned int status, const char *format, ...) PRINTF(3, 4);
void visit_fail(struct visit *visit, unsigned int status, const struct error *error);

struct body {
	int fd; /* it stays the caller's */
	const char *type;
	const char *encoding; /* or NULL */
};

void visit_send(struct visit *visit, const struct body *body);
