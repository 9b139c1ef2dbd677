// SPDX-License-Identifier: GPL-2.0
#include "session/budget/governor.h"

#include <math.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/thread.h"
#include "session/budget/alarm.h"
#include "session/budget/pacer.h"
#include "session/tracee.h"

#define POLLED_CPU 0.5
#define LOOK_WEIGHT 0.125 /* of one look, in their mean cost */
#define NICE (-10)
#define COST_MAX_NS 0x1p60 /* since a target can write to its counters */

struct governor {
	struct tracee *tracee;
	pthread_t thread;
	bool stopping;
	bool changed; /* it has new gauges, which need an early look */
	struct alarm alarm;
	struct pacer pacer;
	uint64_t own_ns; /* the thread's CPU time */
};

/* The alarm's signal wakes every event loop of the daemon, so a busy target is simply polled. */
static bool polls(const struct governor *governor)
{
	return !governor->alarm.has_timer || governor->pacer.need.cpu >= POLLED_CPU;
}

static void set_alarm(struct governor *governor)
{
	const uint64_t period = governor->pacer.gauges.count && !polls(governor) ?
					governor->pacer.look_period_ns :
					0;

	if (governor->changed || period != governor->alarm.period_ns)
		alarm_set(&governor->alarm,
			  governor->changed ? MIN(SOONEST_LOOK_NS, period) : period, period);
	governor->changed = false;
}

/* When the next look is due, unless the alarm rings first. */
static uint64_t look_due(const struct governor *governor)
{
	uint64_t due = governor->pacer.next_look_ns;

	if (polls(governor))
		due = MIN(due, governor->pacer.looked_ns + governor->pacer.look_period_ns);
	if (governor->pacer.windows.stepped.count)
		due = MIN(due, governor->pacer.planned_ns + PLAN_NS);
	return due;
}

static void look_and_clock(struct governor *governor)
{
	const uint64_t planned = governor->pacer.planned_ns;

	pacer_look(&governor->pacer);
	if (planned == governor->pacer.planned_ns) {
		const uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - governor->own_ns;

		governor->pacer.look_cost_ns +=
			((double)cost - governor->pacer.look_cost_ns) * LOOK_WEIGHT;
	}
}

/* Returns when to do it again, unless the alarm rings first. */
static uint64_t work(struct governor *governor, bool rang)
{
	/* Waking costs more than looking, so a look that is nearly due goes with a window. */
	const uint64_t early = polls(governor) && governor->pacer.next_look_ns == UINT64_MAX ?
				       governor->pacer.look_period_ns / 2 :
				       0;
	uint64_t window_due, due;

	if (!governor->pacer.gauges.count)
		return UINT64_MAX;
	if (rang || now_ns() + early >= look_due(governor))
		look_and_clock(governor);
	window_due = windows_tend(&governor->pacer.windows);
	due = look_due(governor);
	return MIN(window_due, due);
}

static void *run(void *data)
{
	struct governor *governor = data;
	bool rang = false;

	pthread_setname_np(pthread_self(), "xtraced-budget");
	/* Both only shorten the time to react, so a refusal does no harm. */
	prctl(PR_SET_TIMERSLACK, 1);
	setpriority(PRIO_PROCESS, (id_t)gettid(), NICE);
	alarm_open(&governor->alarm, usage_clock(&governor->pacer.usage));
	tracee_lock(governor->tracee);
	while (!governor->stopping) {
		const uint64_t deadline = work(governor, rang);

		set_alarm(governor);
		governor->own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		tracee_unlock(governor->tracee);
		rang = alarm_wait(deadline);
		tracee_lock(governor->tracee);
	}
	tracee_unlock(governor->tracee);
	alarm_close(&governor->alarm);
	return NULL;
}

int governor_new(struct tracee *tracee, struct governor **governor, struct error *error)
{
	CLEANUP(free) struct governor *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	new->tracee = tracee;
	pacer_init(&new->pacer, tracee);
	r = thread_start_small(&new->thread, run, new);
	if (r < 0)
		return error_errno(error, r, "cannot start the thread that holds the budget");
	*governor = TAKE_PTR(new);
	return 0;
}

void governor_free(struct governor *governor)
{
	tracee_lock(governor->tracee);
	governor->stopping = true;
	alarm_interrupt(governor->thread);
	tracee_unlock(governor->tracee);
	pthread_join(governor->thread, NULL);
	pacer_clear(&governor->pacer);
	free(governor);
}

void governor_halt(struct governor *governor)
{
	pacer_halt(&governor->pacer);
}

int governor_resume(struct governor *governor, const struct gauges *gauges, const void *session,
		    uint32_t budget_ppm)
{
	governor->changed = true;
	alarm_interrupt(governor->thread);
	return pacer_resume(&governor->pacer, gauges, session, budget_ppm);
}

struct spending governor_spending(const struct governor *governor)
{
	const struct meter *meter = &governor->pacer.meter;

	return (struct spending){
		.cost_ns = (uint64_t)fmin(meter->steady_ns + meter->windows_ns, COST_MAX_NS) +
			   governor->own_ns,
		.residual_ns = (uint64_t)fmin(meter->residual_ns, COST_MAX_NS),
		.cpu_ns = governor->pacer.usage.total_ns,
		.swamped = meter->swamped,
	};
}
