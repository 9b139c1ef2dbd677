// SPDX-License-Identifier: GPL-2.0
/* The page /debug/pprof/profile: the difference of the snapshots at a window's two ends. */
#include <string.h>

#include "api/http/pages.h"
#include "export/window.h"

#define PROFILES_MAX 4U
#define SECONDS_DEFAULT 30U
#define SECONDS_MAX 300U
/* A session that the window's end finds must not have been overlooked at its start. */
#define OVERLAP_NS NS_PER_S
#define ECHO_MAX 64

struct pull {
	struct task task;
	struct waiter waiter;
	struct site *site;
	unsigned long seconds;
	char *rule;		/* NULL for all */
	sd_event_source *timer; /* only between the two ends, when the relay does not have it */
	uint64_t opened_ns;
	struct window window;
	int fd;
};

static void pull_free(struct pull *pull)
{
	pull->site->profiles--;
	sd_event_source_disable_unref(pull->timer);
	snapshots_clear(&pull->window.before);
	snapshots_clear(&pull->window.after);
	closep(&pull->fd);
	free(pull->rule);
	free(pull);
}

static int check_rule(struct tracer *tracer, const char *rule, struct error *error)
{
	CLEANUP(strings_clear) struct strings names = {};

	if (tracer_list(tracer, false, &names) < 0)
		return error_memory(error);
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], rule) == 0)
			return 0;
	return error_set(error, -ENOENT, "'xtracectl status' lists them",
			 "there is no rule or tracing session '%.*s'", ECHO_MAX, rule);
}

static int gather_start(struct task *task, struct tracer *tracer)
{
	struct pull *pull = CONTAINER_OF(task, struct pull, task);
	const struct selection selection = { OVERLAP_NS, pull->rule, SNAPSHOT_TREE };
	const int r = pull->rule ? check_rule(tracer, pull->rule, &task->error) : 0;

	pull->opened_ns = now_ns();
	pull->window.started_ns = clock_ns(CLOCK_REALTIME);
	return r ?: gather_snapshots(tracer, &selection, &pull->window.before, &task->error);
}

static int gather_end(struct task *task, struct tracer *tracer)
{
	struct pull *pull = CONTAINER_OF(task, struct pull, task);
	const struct selection selection = { now_ns() - pull->opened_ns, pull->rule,
					     SNAPSHOT_TREE };

	pull->window.duration_ns = selection.ended_within_ns;
	return gather_snapshots(tracer, &selection, &pull->window.after, &task->error);
}

static int render(struct task *task)
{
	struct pull *pull = CONTAINER_OF(task, struct pull, task);
	const int r = window_write(&pull->window, &pull->fd, &task->error);

	snapshots_clear(&pull->window.before);
	snapshots_clear(&pull->window.after);
	return r;
}

static void finish_end(struct task *task)
{
	struct pull *pull = CONTAINER_OF(task, struct pull, task);
	const struct body body = { pull->fd, "application/octet-stream", NULL };

	if (task->result == -ENOENT)
		visit_fail(pull->waiter.visit, MHD_HTTP_NOT_FOUND, &task->error);
	else if (task->result < 0)
		visit_fail(pull->waiter.visit, MHD_HTTP_SERVICE_UNAVAILABLE, &task->error);
	else
		visit_send(pull->waiter.visit, &body);
	pull_free(pull);
}

static int on_end(UNUSED sd_event_source *source, UNUSED uint64_t now, void *data)
{
	struct pull *pull = data;

	pull->timer = sd_event_source_disable_unref(pull->timer);
	pull->task = (struct task){ .gather = gather_end, .render = render, .finish = finish_end };
	relay_add(pull->site->relay, &pull->task);
	return 0;
}

static void finish_start(struct task *task)
{
	struct pull *pull = CONTAINER_OF(task, struct pull, task);

	if (task->result == 0 && pull->waiter.visit) {
		const uint64_t end_ns = pull->opened_ns + pull->seconds * NS_PER_S;
		const int r = sd_event_add_time(pull->site->loop, &pull->timer, CLOCK_MONOTONIC,
						end_ns / NS_PER_US + 1, 1, on_end, pull);

		if (r >= 0)
			return;
		task->result = error_errno(&task->error, r, "cannot set a timer");
	}
	finish_end(task);
}

static void abandoned(struct waiter *waiter)
{
	struct pull *pull = CONTAINER_OF(waiter, struct pull, waiter);

	if (pull->timer)
		pull_free(pull);
}

struct query {
	const char *seconds, *rule;
	const char *stray; /* a parameter that is unknown or repeated */
};

static enum MHD_Result read_parameter(void *data, UNUSED enum MHD_ValueKind kind, const char *key,
				      const char *value)
{
	struct query *query = data;

	if (strcmp(key, "seconds") == 0 && !query->seconds)
		query->seconds = value ?: "";
	else if (strcmp(key, "rule") == 0 && !query->rule)
		query->rule = value ?: "";
	else if (*key)
		query->stray = key;
	return MHD_YES;
}

/* 0 unless @text is a number within the limits. */
static unsigned long read_seconds(const char *text)
{
	const unsigned long seconds = strtoul(text, NULL, 10);

	return text[strspn(text, "0123456789")] || seconds > SECONDS_MAX ? 0 : seconds;
}

static void start(struct site *site, struct visit *visit, unsigned long seconds, const char *rule)
{
	CLEANUP(free) char *name = rule ? strdup(rule) : NULL;
	struct pull *pull = rule && !name ? NULL : malloc(sizeof(*pull));

	if (!pull) {
		visit_say(visit, MHD_HTTP_SERVICE_UNAVAILABLE, "out of memory; try again later");
		return;
	}
	*pull = (struct pull){ .task = { .gather = gather_start, .finish = finish_start },
			       .waiter = { .abandoned = abandoned },
			       .site = site,
			       .seconds = seconds,
			       .rule = TAKE_PTR(name),
			       .fd = -1 };
	site->profiles++;
	visit_wait(visit, &pull->waiter, seconds * NS_PER_S);
	relay_add(site->relay, &pull->task);
}

void serve_profile(struct site *site, struct visit *visit)
{
	struct query query = {};
	unsigned long seconds;

	MHD_get_connection_values(visit_connection(visit), MHD_GET_ARGUMENT_KIND, read_parameter,
				  &query);
	seconds = query.seconds ? read_seconds(query.seconds) : SECONDS_DEFAULT;
	if (query.stray)
		visit_say(visit, MHD_HTTP_BAD_REQUEST,
			  "the parameter '%.*s' is unknown or repeated; give seconds=N, and "
			  "rule=NAME for one rule",
			  ECHO_MAX, query.stray);
	else if (!seconds)
		visit_say(visit, MHD_HTTP_BAD_REQUEST,
			  "seconds is '%.*s'; give a whole number from 1 to %u", ECHO_MAX,
			  query.seconds, SECONDS_MAX);
	else if (site->profiles >= PROFILES_MAX)
		visit_say(visit, MHD_HTTP_TOO_MANY_REQUESTS,
			  "%u profiles are under way; try again when one has ended", PROFILES_MAX);
	else
		start(site, visit, seconds, query.rule);
}
