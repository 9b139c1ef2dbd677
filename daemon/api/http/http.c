// SPDX-License-Identifier: GPL-2.0
#include "api/http/http.h"

#include <string.h>

#include "api/http/pages.h"
#include "api/http/port.h"
#include "base/log.h"

#define ACCEPT_SPAN_US 100000U
#define ACCEPTS_PER_SPAN 50U

struct http {
	struct site site;
	struct port port;
	sd_event_source *accept_source;
};

static void serve_index(UNUSED struct site *site, struct visit *visit)
{
	visit_say(visit, MHD_HTTP_OK, "xtraced serves " PAGES);
}

static void route(void *context, struct visit *visit, const char *path)
{
	static const struct {
		const char *path;
		void (*serve)(struct site *site, struct visit *visit);
	} pages[] = {
		{ "/", serve_index },
		{ "/metrics", serve_metrics },
		{ "/debug/pprof/profile", serve_profile },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		if (strcmp(path, pages[i].path) == 0) {
			pages[i].serve(context, visit);
			return;
		}
	}
	visit_say(visit, MHD_HTTP_NOT_FOUND, "there is no such page; xtraced serves " PAGES);
}

static int on_accept(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *data)
{
	const struct http *http = data;

	visits_accept(http->site.visits, fd);
	return 0;
}

int http_new(sd_event *loop, struct control *control, struct http **http, struct error *error)
{
	struct http *new = malloc(sizeof(*new));

	if (!new)
		return error_memory(error);
	*new = (struct http){
		.site = { .loop = loop,
			  .control = control,
			  .started_ns = clock_ns(CLOCK_REALTIME) },
		.port = { .fd = -1 },
	};
	*http = new;
	return 0;
}

void http_free(struct http *http)
{
	sd_event_source_disable_unref(http->accept_source);
	closep(&http->port.fd);
	/* The tasks let go of their visits first. */
	visits_cut_all(http->site.visits);
	relay_freep(&http->site.relay);
	visits_freep(&http->site.visits);
	ledger_reset(&http->site.ledger);
	free(http);
}

static int open_site(struct site *site, struct error *error)
{
	int r = 0;

	if (!site->relay)
		r = relay_new(site->loop, site->control, &site->relay);
	if (r >= 0 && !site->visits)
		r = visits_new(site->loop, route, site, &site->visits);
	return r < 0 ? error_errno(error, r, "cannot start the HTTP server") : 0;
}

/* The rate also bounds what accept() costs while it fails for want of descriptors. */
static int watch(struct http *http, int fd, sd_event_source **source, struct error *error)
{
	int r = sd_event_add_io(http->site.loop, source, fd, EPOLLIN, on_accept, http);

	if (r >= 0)
		r = sd_event_source_set_ratelimit(*source, ACCEPT_SPAN_US, ACCEPTS_PER_SPAN);
	return r < 0 ? error_errno(error, r, "cannot watch the HTTP port") : 0;
}

static int move(struct http *http, struct port *port, struct error *error)
{
	CLEANUP(sd_event_source_disable_unref) sd_event_source *source = NULL;

	if (*port->name) {
		const int r = open_site(&http->site, error)		    ?:
				      port_open(port, error)		    ?:
				      watch(http, port->fd, &source, error) ?:
				      port_listen(port, &http->port, error);

		if (r < 0)
			return r;
		log_info("serving HTTP on %s", port->name);
	}
	sd_event_source_disable_unref(http->accept_source);
	http->accept_source = TAKE_PTR(source);
	closep(&http->port.fd);
	http->port = *port;
	port->fd = -1;
	visits_cut_all(http->site.visits);
	return 0;
}

int http_configure(struct http *http, const struct http_settings *settings, struct error *error)
{
	struct port port = { .fd = -1 };
	int r = settings->listen ? port_describe(&port, settings->listen, settings->port, error) :
				   0;

	if (r == 0 && strcmp(port.name, http->port.name) != 0)
		r = move(http, &port, error);
	closep(&port.fd);
	if (r == 0)
		http->site.max_series = settings->max_series;
	return r;
}
