// SPDX-License-Identifier: GPL-2.0
#include "session/budget/governor.h"

#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "session/budget/alarm.h"
#include "session/budget/plan.h"
#include "session/budget/share.h"
#include "session/budget/usage.h"
#include "session/budget/windows.h"
#include "session/tracee.h"

/*
 * A look reads every counter, after this much of the target's time. Until the next one, a function
 * that has just become hot can take nearly all of it.
 */
#define LOOK_NS (10 * NS_PER_MS)
#define SOONEST_LOOK_NS NS_PER_MS
#define POLLED_CPU 0.5
#define LOOK_WEIGHT 0.125 /* of one look, in their mean cost */
/* Where looks cost more than this part of the allowance they come less often, up to these. */
#define SHARE_LOOKS 0.05
#define LATEST_PATCHED_LOOK_NS (30 * NS_PER_MS)
#define LATEST_KERNEL_LOOK_NS NS_PER_S
/* Their cost comes off the allowance, down to this part of it. */
#define SHARE_LEFT_BY_LOOKS 0.5

/* Probes may run ahead of their allowance by this much of it, but no further than the most. */
#define CREDIT_SPAN_NS (500.0 * NS_PER_MS)
#define CREDIT_MAX_NS (12.0 * NS_PER_MS)

#define PLAN_NS (500 * NS_PER_MS)
#define MEMORY_NS (1.0 * NS_PER_S)
#define CALM_NS NS_PER_S /* after an alarm, before anything steps up */

/* Past this load, prices are too rough to tell how much the probes slow the target. */
#define LOAD_SATURATED 0.7
#define SLOWDOWN_SATURATED 100

#define STACK_SIZE (256 << 10)
#define NICE (-10)

struct governor {
	struct tracee *tracee;
	pthread_t thread;
	bool stopping;
	bool changed; /* it has new gauges, which need an early look */

	struct gauges gauges, scratch;
	struct meter meter;
	struct windows windows;
	struct claim claim;
	struct need need;
	struct usage usage;
	struct alarm alarm;

	double allowance;
	double credit_ns;
	double look_cost_ns;
	uint64_t born_ns, looked_ns, planned_ns, alarmed_ns;
	uint64_t next_look_ns; /* one that will not wait for the alarm, or UINT64_MAX */
	uint64_t look_period_ns;
	double steady_at_look_ns;
	uint64_t own_ns; /* the thread's CPU time */
};

static double credit_cap(const struct governor *governor)
{
	return fmin(governor->allowance * CREDIT_SPAN_NS, CREDIT_MAX_NS * governor->meter.busy);
}

static void set_pace(struct governor *governor, struct gauge *gauge, enum pace pace)
{
	if ((gauge->pace == PACE_SAMPLED) != (pace == PACE_SAMPLED))
		meter_extrapolate(&governor->meter, gauge);
	gauge->spells[pace] += gauge->pace != pace;
	gauge->pace = pace;
}

/* A probe that is off has its usual rate from its windows instead. */
static void update_rates(struct governor *governor, uint64_t now)
{
	const double span = (double)MAX(now - governor->planned_ns, 1);
	const double weight = -expm1(-span / MEMORY_NS);

	for (size_t i = 0; i < governor->gauges.count; i++) {
		struct gauge *gauge = governor->gauges.items[i];

		if (gauge->pace != PACE_SAMPLED)
			gauge->usual += weight * ((double)gauge->fresh / span - gauge->usual);
		gauge->fresh = 0;
	}
	governor->planned_ns = now;
}

static uint64_t choose_look_period(const struct governor *governor, double allowance)
{
	const struct tracee *tracee = governor->tracee;
	const double affordable = governor->look_cost_ns / (SHARE_LOOKS * allowance);
	uint64_t period = LOOK_NS, latest = LOOK_NS;

	/* A trap can take all of the target's time, and takes long to remove. The others do
	 * neither. */
	if (tracee->kernel)
		latest = LATEST_KERNEL_LOOK_NS;
	else if (tracee->attachment->engine->patches_code)
		latest = LATEST_PATCHED_LOOK_NS;
	while (period < latest && (double)period < affordable)
		period *= 2;
	return MIN(period, latest);
}

static void renew_allowance(struct governor *governor, uint64_t now)
{
	struct meter *meter = &governor->meter;
	double whole, looking;

	governor->need.cpu = usage_update(&governor->usage, now);
	meter->busy = fmax(governor->need.cpu, 1);
	meter->reading_ns = tracee_reading_ns(governor->tracee);
	governor->need.demand = plan_demand(&governor->gauges, meter->reading_ns);
	whole = claim_renew(&governor->claim, &governor->need, now);
	governor->look_period_ns = choose_look_period(governor, whole);
	looking = governor->look_cost_ns / (double)governor->look_period_ns;
	if (usage_clock(&governor->usage))
		looking *= fmin(governor->need.cpu, 1);
	governor->allowance = fmax(whole - looking, whole * SHARE_LEFT_BY_LOOKS);
	governor->windows.allowance = governor->allowance;
}

static void change_paces(struct governor *governor, uint64_t now)
{
	/* The usual rate counts the time before the governor as idle, which an estimate must not.
	 */
	const double youth = -expm1(-(double)MAX(now - governor->born_ns, 1) / MEMORY_NS);
	const bool alarmed = now == governor->alarmed_ns;
	struct gauges *changing = &governor->scratch;

	changing->count = 0;
	for (size_t i = 0; i < governor->gauges.count; i++)
		if (governor->gauges.items[i]->next_pace != governor->gauges.items[i]->pace)
			changing->items[changing->count++] = governor->gauges.items[i];
	if (!changing->count)
		return;
	windows_close(&governor->windows);
	for (size_t i = 0; i < changing->count; i++) {
		struct gauge *gauge = changing->items[i];

		if (gauge->next_pace == PACE_SAMPLED)
			gauge->usual = fmax(gauge->usual / youth, alarmed ? gauge->burst : 0);
		gauge_clock(gauge, now_ns());
		set_pace(governor, gauge, gauge->next_pace);
	}
	meter_throttle(&governor->meter, changing->items, changing->count, THROTTLE_NONE);
	meter_read(&governor->meter, changing->items, changing->count);
	windows_enlist(&governor->windows, &governor->gauges);
}

/* @terms holds only what the last look has found of a burst. */
static void plan(struct governor *governor, uint64_t now, struct terms terms)
{
	update_rates(governor, now);
	renew_allowance(governor, now);
	terms.allowance = governor->allowance;
	terms.busy = governor->meter.busy;
	terms.reading_ns = governor->meter.reading_ns;
	terms.may_step_up = now - governor->alarmed_ns >= CALM_NS;
	plan_paces(&governor->gauges, &terms, &governor->scratch);
	change_paces(governor, now);
}

/* From the calls that the last reading has left in the meter. */
static struct terms find_bursts(struct governor *governor, uint64_t span_ns)
{
	const bool traps = !governor->tracee->attachment->engine->patches_code;
	double cost = 0, load, slowdown;

	for (size_t i = 0; i < governor->gauges.count; i++) {
		struct gauge *gauge = governor->gauges.items[i];
		const double calls = (double)governor->meter.calls[i];

		gauge->burst = calls / (double)span_ns;
		cost += calls * gauge_price(gauge, gauge->probe->throttle, 0);
	}
	load = meter_load(&governor->meter, cost, span_ns);
	slowdown = 1 / (1 - fmin(load, LOAD_SATURATED));
	if (traps && load > LOAD_SATURATED)
		slowdown = SLOWDOWN_SATURATED;
	/* Counting by a stub does so little harm that it can wait for a look without timing. */
	return (struct terms){ .timing_slowdown = slowdown,
			       .counting_slowdown = traps ? slowdown : 1 };
}

static void look(struct governor *governor)
{
	const uint64_t now = now_ns(), elapsed = now - governor->looked_ns;
	/* The alarm has let more than a period pass only if the target was idle for the rest. */
	const uint64_t span = MAX(MIN(elapsed, governor->look_period_ns), 1);
	const double income = SHARE_UNSTEPPED * governor->allowance;
	double cost, excess;

	meter_read(&governor->meter, governor->gauges.items, governor->gauges.count);
	cost = governor->meter.steady_ns - governor->steady_at_look_ns;
	excess = cost / (double)span - income;
	governor->credit_ns =
		fmin(governor->credit_ns + income * (double)elapsed - cost, credit_cap(governor));
	governor->looked_ns = now;
	governor->next_look_ns = UINT64_MAX;
	if (governor->credit_ns < 0) {
		governor->alarmed_ns = now;
		plan(governor, now, find_bursts(governor, span));
		governor->credit_ns = credit_cap(governor) / 4;
		governor->looked_ns = now_ns();
		governor->next_look_ns = governor->looked_ns + SOONEST_LOOK_NS;
	} else {
		if (now - governor->planned_ns >= PLAN_NS)
			plan(governor, now, (struct terms){});
		if (excess * (double)governor->look_period_ns > governor->credit_ns)
			governor->next_look_ns = now + MAX((uint64_t)(governor->credit_ns / excess),
							   SOONEST_LOOK_NS);
	}
	governor->steady_at_look_ns = governor->meter.steady_ns;
}

/* The alarm's signal wakes every event loop of the daemon, so a busy target is simply polled. */
static bool polls(const struct governor *governor)
{
	return !governor->alarm.has_timer || governor->need.cpu >= POLLED_CPU;
}

static void set_alarm(struct governor *governor)
{
	const uint64_t period =
		governor->gauges.count && !polls(governor) ? governor->look_period_ns : 0;

	if (governor->changed || period != governor->alarm.period_ns)
		alarm_set(&governor->alarm,
			  governor->changed ? MIN(SOONEST_LOOK_NS, period) : period, period);
	governor->changed = false;
}

/* When the next look is due, unless the alarm rings first. */
static uint64_t look_due(const struct governor *governor)
{
	uint64_t due = governor->next_look_ns;

	if (polls(governor))
		due = MIN(due, governor->looked_ns + governor->look_period_ns);
	if (governor->windows.stepped.count)
		due = MIN(due, governor->planned_ns + PLAN_NS);
	return due;
}

static void look_and_clock(struct governor *governor)
{
	const uint64_t planned = governor->planned_ns;

	look(governor);
	if (planned == governor->planned_ns) {
		const uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - governor->own_ns;

		governor->look_cost_ns += ((double)cost - governor->look_cost_ns) * LOOK_WEIGHT;
	}
}

/* Returns when to do it again, unless the alarm rings first. */
static uint64_t work(struct governor *governor, bool rang)
{
	/* Waking costs more than looking, so a look that is nearly due goes with a window. */
	const uint64_t early = polls(governor) && governor->next_look_ns == UINT64_MAX ?
				       governor->look_period_ns / 2 :
				       0;
	uint64_t window_due, due;

	if (!governor->gauges.count)
		return UINT64_MAX;
	if (rang || now_ns() + early >= look_due(governor))
		look_and_clock(governor);
	window_due = windows_tend(&governor->windows);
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
	alarm_open(&governor->alarm, usage_clock(&governor->usage));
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

static int start_thread(struct governor *governor)
{
	pthread_attr_t attributes;
	sigset_t all;
	int r;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	r = pthread_attr_setstacksize(&attributes, STACK_SIZE)	  ?:
		    pthread_attr_setsigmask_np(&attributes, &all) ?:
		    pthread_create(&governor->thread, &attributes, run, governor);
	pthread_attr_destroy(&attributes);
	return -r;
}

int governor_new(struct tracee *tracee, struct governor **governor, struct error *error)
{
	CLEANUP(free) struct governor *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_memory(error);
	new->tracee = tracee;
	new->meter = (struct meter){ .tracee = tracee, .busy = 1 };
	new->windows.meter = &new->meter;
	new->born_ns = new->planned_ns = now_ns();
	new->look_period_ns = LOOK_NS;
	usage_init(&new->usage, tracee);
	r = start_thread(new);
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
	claim_withdraw(&governor->claim);
	windows_clear(&governor->windows);
	meter_clear(&governor->meter);
	free(governor->gauges.items);
	free(governor->scratch.items);
	free(governor);
}

void governor_halt(struct governor *governor)
{
	const uint64_t now = now_ns();

	windows_close(&governor->windows);
	meter_read(&governor->meter, governor->gauges.items, governor->gauges.count);
	for (size_t i = 0; i < governor->windows.stepped.count; i++)
		gauge_clock(governor->windows.stepped.items[i], now);
	usage_update(&governor->usage, now);
}

static void start_newcomers(struct governor *governor, const struct gauges *gauges)
{
	struct gauges *newcomers = &governor->scratch;

	newcomers->count = 0;
	for (size_t i = 0; i < gauges->count; i++)
		if (!gauges->items[i]->listed)
			newcomers->items[newcomers->count++] = gauges->items[i];
	meter_start(&governor->meter, newcomers->items, newcomers->count);
}

/* Lift the throttles of the gauges that have left, or whose limits have risen. */
static void let_go(struct governor *governor, const struct gauges *staying)
{
	struct gauges *old = &governor->gauges;

	for (size_t i = 0; i < old->count; i++)
		old->items[i]->listed = false;
	for (size_t i = 0; i < staying->count; i++)
		staying->items[i]->listed = true;
	for (size_t i = 0; i < old->count; i++) {
		struct gauge *gauge = old->items[i];

		set_pace(governor, gauge,
			 gauge->listed ? MIN(gauge->pace, gauge->limit) : PACE_FULL);
		if (!gauge->listed)
			gauge->usual = 0;
	}
	/* This also brings back the throttles that arming has taken off. */
	meter_throttle(&governor->meter, old->items, old->count, THROTTLE_NONE);
	meter_mute(&governor->meter, old->items, old->count);
	meter_read(&governor->meter, old->items, old->count);
	old->count = 0;
	windows_reset(&governor->windows);
}

int governor_resume(struct governor *governor, const struct gauges *gauges, const void *session,
		    uint32_t budget_ppm)
{
	const bool idle = !governor->gauges.count;
	const int r = ARRAY_RESERVE(&governor->gauges, gauges->count)	       ?:
			      ARRAY_RESERVE(&governor->scratch, gauges->count) ?:
			      meter_reserve(&governor->meter, gauges->count)   ?:
			      windows_reserve(&governor->windows, gauges->count);

	if (r == 0)
		start_newcomers(governor, gauges);
	let_go(governor, r < 0 ? &(struct gauges){} : gauges);
	if (r < 0 || !gauges->count) {
		claim_withdraw(&governor->claim);
		return r;
	}
	for (size_t i = 0; i < gauges->count; i++)
		governor->gauges.items[governor->gauges.count++] = gauges->items[i];
	windows_enlist(&governor->windows, &governor->gauges);
	governor->need.session = session;
	governor->need.budget = (double)budget_ppm / PPM;
	renew_allowance(governor, now_ns());
	if (idle) {
		governor->born_ns = governor->planned_ns = governor->looked_ns = now_ns();
		governor->credit_ns = credit_cap(governor);
		governor->steady_at_look_ns = governor->meter.steady_ns;
	}
	governor->changed = true;
	governor->next_look_ns = now_ns() + SOONEST_LOOK_NS;
	alarm_interrupt(governor->thread);
	return 0;
}

struct spending governor_spending(const struct governor *governor)
{
	const struct meter *meter = &governor->meter;

	return (struct spending){
		.cost_ns = (uint64_t)(meter->steady_ns + meter->windows_ns) + governor->own_ns,
		.residual_ns = (uint64_t)meter->residual_ns,
		.cpu_ns = governor->usage.total_ns,
		.swamped = meter->swamped,
	};
}
