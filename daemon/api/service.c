// SPDX-License-Identifier: GPL-2.0
#include "api/service.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>

#include "api/http/http.h"
#include "base/clock.h"
#include "base/log.h"
#include "config/config.h"
#include "session/budget/share.h"

struct service {
	sd_event *loop;
	struct control *control;
	struct http *http;
	struct service_paths paths;
	struct config *config; /* never changed, so the control thread may read it */
};

/* Takes a configuration to the control thread. */
struct change {
	struct job job;
	const struct config *config;
	const char *state_dir;
	struct config *retired; /* earlier changes read it, so it lasts until this one has run */
};

static void configure_tracer(struct tracer *tracer, const struct config *config)
{
	const struct request *rules[CONFIG_RULES_MAX];
	struct error error;

	for (size_t i = 0; i < config->rules.count; i++)
		rules[i] = &config->rules.items[i].request;
	if (tracer_configure(tracer, &config->policy, rules, config->rules.count, &error) < 0)
		log_error("the configuration is not in force in full: %s", error.cause);
}

static void keep_history(const struct change *change, struct tracer *tracer)
{
	struct error error;

	if (change->state_dir &&
	    tracer_keep_history(tracer, change->state_dir, &change->config->history, &error) < 0)
		log_error("no history is kept: %s", error.cause);
}

/* The control thread's part of apply(). */
static void change_run(struct job *job, struct tracer *tracer)
{
	const struct change *change = CONTAINER_OF(job, struct change, job);
	const struct config *config = change->config;

	budget_cap_host(config->policy.budget_ppm);
	keep_history(change, tracer);
	configure_tracer(tracer, config);
}

static void change_finish(struct job *job)
{
	struct change *change = CONTAINER_OF(job, struct change, job);

	config_freep(&change->retired);
	free(change);
}

/* Put @config in force, at the start and at a reload. Takes it, unless it fails. */
static int apply(struct service *service, struct config *config, struct error *error)
{
	CLEANUP(free) struct change *change = malloc(sizeof(*change));
	int r;

	if (!change)
		return error_memory(error);
	*change = (struct change){ .job = { .run = change_run, .finish = change_finish },
				   .config = config,
				   .state_dir = service->paths.state_dir,
				   .retired = service->config };
	r = http_configure(service->http, &config->http, error);
	if (r < 0)
		return r;
	/* What can fail comes before this, which cannot be taken back. */
	r = control_submit(service->control, &change->job, error);
	if (r < 0) {
		if (service->config)
			http_configure(service->http, &service->config->http, error);
		return r;
	}
	change = NULL;
	service->config = config;
	return 0;
}

int service_new(sd_event *loop, const struct service_paths *paths, struct service **service,
		struct error *error)
{
	CLEANUP(service_free) struct service *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	new->loop = loop;
	new->paths = *paths;
	r = config_read(paths->config, &new->config, error);
	if (r < 0)
		return r;
	*service = TAKE_PTR(new);
	return 0;
}

void service_free(struct service *service)
{
	http_freep(&service->http);
	config_freep(&service->config);
	free(service);
}

int service_start(struct service *service, struct control *control, struct error *error)
{
	struct config *config = TAKE_PTR(service->config);
	int r;

	service->control = control;
	r = http_new(service->loop, control, &service->http, error) ?:
								      apply(service, config, error);
	if (r < 0)
		config_free(config);
	return r;
}

static int reload(struct service *service, struct error *error)
{
	struct config *config;
	int r;

	if (!service->paths.config)
		return error_set(error, -ENOENT, "start it with --config FILE",
				 "this xtraced reads no configuration");
	r = config_read(service->paths.config, &config, error);
	if (r < 0)
		return r;
	r = apply(service, config, error);
	if (r < 0)
		config_free(config);
	return r;
}

int service_reload(struct service *service, struct error *error)
{
	int r;

	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / NS_PER_US);
	r = reload(service, error);
	if (r < 0) {
		log_error("not reloaded, and all runs as before: %s", error->cause);
		log_error("remedy: %s", error->remedy);
	} else {
		log_info("reloaded %s", service->paths.config);
	}
	sd_notifyf(false, "READY=1\nSTATUS=%s",
		   r < 0 ? "The last reload failed; see 'xtraced --check-config'" : "");
	return r;
}
