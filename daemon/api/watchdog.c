// SPDX-License-Identifier: GPL-2.0
#include "api/watchdog.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "engine/reader.h"

/*
 * Time is counted in ticks of the main thread, so a daemon that was frozen as a whole is not
 * blamed. An attach can keep the control thread from its queue for minutes, but it then uses the
 * processor or reports steps. Only the long limit ends a thread that spins.
 */
#define TICKS_PER_PERIOD 4
#define STILL_TICKS (10 * TICKS_PER_PERIOD)
#define BUSY_TICKS (60 * TICKS_PER_PERIOD)

struct watchdog {
	struct control *control;
	sd_event_source *timer;
	uint64_t tick_us;

	struct job probe;
	bool probing;
	unsigned int busy_ticks, still_ticks;
	uint64_t cpu_ns;
	struct progress step;
	bool starving;

	/* The first probe sets these up, and then sets @watching. */
	clockid_t control_clock;
	struct source pulse;
	atomic_bool watching;
	atomic_uint reader_ticks;
};

static uint64_t on_pulse(struct source *source)
{
	struct watchdog *watchdog = CONTAINER_OF(source, struct watchdog, pulse);

	watchdog->reader_ticks = 0;
	return watchdog->tick_us * NS_PER_US;
}

static void probe_run(struct job *job, UNUSED struct tracer *tracer)
{
	struct watchdog *watchdog = CONTAINER_OF(job, struct watchdog, probe);

	if (!watchdog->watching)
		watchdog->watching =
			pthread_getcpuclockid(pthread_self(), &watchdog->control_clock) == 0 &&
			reader_add(&watchdog->pulse) == 0;
}

static void probe_finish(struct job *job)
{
	struct watchdog *watchdog = CONTAINER_OF(job, struct watchdog, probe);

	watchdog->probing = false;
	watchdog->busy_ticks = watchdog->still_ticks = 0;
}

static void send_probe(struct watchdog *watchdog)
{
	struct error ignored;

	if (!watchdog->probing)
		watchdog->probing =
			control_submit(watchdog->control, &watchdog->probe, &ignored) == 0;
}

static bool control_has_moved(struct watchdog *watchdog)
{
	const uint64_t cpu_ns = watchdog->watching ? clock_ns(watchdog->control_clock) : 0;
	const struct progress step = progress_get();
	const bool moved =
		cpu_ns != watchdog->cpu_ns || strcmp(step.text, watchdog->step.text) != 0;

	watchdog->cpu_ns = cpu_ns;
	watchdog->step = step;
	return moved;
}

/* Returns the name of a thread that hangs, or NULL. */
static const char *examine(struct watchdog *watchdog)
{
	watchdog->still_ticks = control_has_moved(watchdog) ? 0 : watchdog->still_ticks + 1;
	watchdog->busy_ticks++;
	if (watchdog->watching && ++watchdog->reader_ticks > STILL_TICKS)
		return "reader";
	return watchdog->still_ticks > STILL_TICKS || watchdog->busy_ticks > BUSY_TICKS ?
		       "control" :
		       NULL;
}

static int on_tick(sd_event_source *timer, UNUSED uint64_t now, void *data)
{
	struct watchdog *watchdog = data;
	const char *hanging = examine(watchdog);

	if (!hanging)
		sd_notify(false, "WATCHDOG=1");
	else if (!watchdog->starving)
		log_error("the %s thread hangs, so the watchdog will restart xtraced", hanging);
	watchdog->starving = hanging != NULL;
	send_probe(watchdog);
	sd_event_source_set_time_relative(timer, watchdog->tick_us);
	return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

int watchdog_new(sd_event *loop, struct control *control, struct watchdog **watchdog,
		 struct error *error)
{
	CLEANUP(watchdog_free) struct watchdog *new = NULL;
	uint64_t period_us;
	int r;

	if (sd_watchdog_enabled(false, &period_us) <= 0)
		return 0;
	new = calloc(1, sizeof(*new));
	if (!new)
		return error_memory(error);
	new->control = control;
	new->tick_us = period_us / TICKS_PER_PERIOD;
	new->probe = (struct job){ .run = probe_run, .finish = probe_finish };
	new->pulse.drain = on_pulse;
	r = sd_event_add_time_relative(loop, &new->timer, CLOCK_MONOTONIC, 0, new->tick_us / 4 + 1,
				       on_tick, new);
	/* A flood of calls must not hold it up. */
	if (r >= 0)
		r = sd_event_source_set_priority(new->timer, SD_EVENT_PRIORITY_IMPORTANT);
	if (r < 0)
		return error_errno(error, r, "cannot start the watchdog");
	send_probe(new);
	*watchdog = TAKE_PTR(new);
	return 0;
}

void watchdog_free(struct watchdog *watchdog)
{
	sd_event_source_disable_unref(watchdog->timer);
	if (watchdog->watching)
		reader_remove(&watchdog->pulse);
	free(watchdog);
}
