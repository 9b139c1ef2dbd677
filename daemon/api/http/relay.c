// SPDX-License-Identifier: GPL-2.0
#include "api/http/relay.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/clock.h"

#define REST_NS_MAX NS_PER_S

struct relay {
	struct control *control;
	struct job job;
	struct task *current, *waiting;
	sd_event_source *start, *rendered;
	uint64_t rested_ns; /* the control thread writes it while the job is there */
	pthread_t thread;
	bool rendering;
	int bell;
};

static void schedule(struct relay *relay)
{
	if (relay->current || !relay->waiting)
		return;
	sd_event_source_set_time(relay->start, relay->rested_ns / NS_PER_US);
	sd_event_source_set_enabled(relay->start, SD_EVENT_ONESHOT);
}

static void finish(struct relay *relay)
{
	struct task *task = TAKE_PTR(relay->current);

	task->finish(task);
	schedule(relay);
}

static void *render_main(void *data)
{
	const struct relay *relay = data;

	relay->current->result = relay->current->render(relay->current);
	eventfd_write(relay->bell, 1);
	return NULL;
}

static void join(struct relay *relay)
{
	pthread_join(relay->thread, NULL);
	relay->rendering = false;
	finish(relay);
}

static int on_rendered(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *data)
{
	eventfd_t rung;

	if (eventfd_read(fd, &rung) == 0)
		join(data);
	return 0;
}

static void job_run(struct job *job, struct tracer *tracer)
{
	struct relay *relay = CONTAINER_OF(job, struct relay, job);
	const uint64_t began_ns = now_ns();
	uint64_t ended_ns;

	relay->current->result = relay->current->gather(relay->current, tracer);
	ended_ns = now_ns();
	relay->rested_ns = ended_ns + MIN(ended_ns - began_ns, REST_NS_MAX);
}

static void job_finish(struct job *job)
{
	struct relay *relay = CONTAINER_OF(job, struct relay, job);
	struct task *task = relay->current;

	if (task->result == 0 && task->render) {
		const int r = -pthread_create(&relay->thread, NULL, render_main, relay);

		relay->rendering = r == 0;
		if (r == 0)
			return;
		task->result = error_errno(&task->error, r, "cannot start a thread");
	}
	finish(relay);
}

static void take_next(struct relay *relay)
{
	relay->current = relay->waiting;
	relay->waiting = relay->current->next;
}

static int on_start(UNUSED sd_event_source *source, UNUSED uint64_t now, void *data)
{
	struct relay *relay = data;
	int r;

	if (relay->current || !relay->waiting)
		return 0;
	take_next(relay);
	relay->job = (struct job){ .run = job_run, .finish = job_finish };
	r = control_submit(relay->control, &relay->job, &relay->current->error);
	if (r < 0) {
		relay->current->result = r;
		finish(relay);
	}
	return 0;
}

void relay_add(struct relay *relay, struct task *task)
{
	struct task **link = &relay->waiting;

	while (*link)
		link = &(*link)->next;
	*link = task;
	task->next = NULL;
	task->result =
		error_set(&task->error, -ECANCELED, "try again later", "xtraced is stopping");
	schedule(relay);
}

int relay_new(sd_event *loop, struct control *control, struct relay **relay)
{
	CLEANUP(relay_free) struct relay *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return -ENOMEM;
	new->control = control;
	new->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (new->bell < 0)
		return -errno;
	r = sd_event_add_io(loop, &new->rendered, new->bell, EPOLLIN, on_rendered, new);
	if (r >= 0)
		r = sd_event_add_time(loop, &new->start, CLOCK_MONOTONIC, 0, 1, on_start, new);
	if (r < 0)
		return r;
	*relay = TAKE_PTR(new);
	return 0;
}

void relay_free(struct relay *relay)
{
	if (relay->rendering)
		join(relay);
	while (relay->waiting) {
		take_next(relay);
		finish(relay);
	}
	sd_event_source_disable_unref(relay->start);
	sd_event_source_disable_unref(relay->rendered);
	closep(&relay->bell);
	free(relay);
}
