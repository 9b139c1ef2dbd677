// SPDX-License-Identifier: GPL-2.0
#include "session/budget/pacer.h"

#include <math.h>

#include "session/budget/plan.h"
#include "session/tracee.h"

/*
 * A look reads every counter, after this much of the target's time. Until the next one, a function
 * that has just become hot can take nearly all of it.
 */
#define LOOK_NS (10 * NS_PER_MS)
/* Where looks cost more than this part of the allowance they come less often, up to these. */
#define SHARE_LOOKS 0.05
#define LATEST_PATCHED_LOOK_NS (30 * NS_PER_MS)
#define LATEST_KERNEL_LOOK_NS NS_PER_S
/* Their cost comes off the allowance, down to this part of it. */
#define SHARE_LEFT_BY_LOOKS 0.5

/* Probes may run ahead of their allowance by this much of it, but no further than the most. */
#define CREDIT_SPAN_NS (500.0 * NS_PER_MS)
#define CREDIT_MAX_NS (12.0 * NS_PER_MS)

#define MEMORY_NS (1.0 * NS_PER_S)
#define CALM_NS NS_PER_S /* after an alarm, before anything steps up */

/* Past this load, prices are too rough to tell how much the probes slow the target. */
#define LOAD_SATURATED 0.7
#define SLOWDOWN_SATURATED 100

void pacer_init(struct pacer *pacer, struct tracee *tracee)
{
	*pacer = (struct pacer){ .tracee = tracee,
				 .meter = { .tracee = tracee, .busy = 1 },
				 .windows.meter = &pacer->meter,
				 .look_period_ns = LOOK_NS };
	usage_init(&pacer->usage, tracee);
}

void pacer_clear(struct pacer *pacer)
{
	claim_withdraw(&pacer->claim);
	windows_clear(&pacer->windows);
	meter_clear(&pacer->meter);
	free(pacer->gauges.items);
	free(pacer->scratch.items);
}

static double credit_cap(const struct pacer *pacer)
{
	return fmin(pacer->meter.allowance * CREDIT_SPAN_NS, CREDIT_MAX_NS * pacer->meter.busy);
}

static void set_pace(struct pacer *pacer, struct gauge *gauge, enum pace pace)
{
	if ((gauge->pace == PACE_SAMPLED) != (pace == PACE_SAMPLED))
		meter_extrapolate(&pacer->meter, gauge);
	gauge->spells[pace] += gauge->pace != pace;
	gauge->pace = pace;
}

/* A throttle that the engine could not lift keeps its pace, and the next plan tries again. */
static void follow_throttle(struct pacer *pacer, struct gauge *gauge)
{
	const struct probe *probe = gauge->probe;

	if (probe->level != PROBE_OFF && probe->throttle > gauge_rest(gauge))
		set_pace(pacer, gauge,
			 probe->throttle == THROTTLE_OFF ? PACE_SAMPLED : PACE_COUNTED);
}

/* A probe that is off has its usual rate from its windows instead. */
static void update_rates(struct pacer *pacer, uint64_t now)
{
	const double span = (double)MAX(now - pacer->planned_ns, 1);
	const double weight = -expm1(-span / MEMORY_NS);

	for (size_t i = 0; i < pacer->gauges.count; i++) {
		struct gauge *gauge = pacer->gauges.items[i];

		if (gauge->pace != PACE_SAMPLED)
			gauge->usual += weight * ((double)gauge->fresh / span - gauge->usual);
		gauge->fresh = 0;
	}
	pacer->planned_ns = now;
}

static uint64_t choose_look_period(const struct pacer *pacer, double allowance)
{
	const struct tracee *tracee = pacer->tracee;
	const double affordable = pacer->look_cost_ns / (SHARE_LOOKS * allowance);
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

static void renew_allowance(struct pacer *pacer, uint64_t now)
{
	struct meter *meter = &pacer->meter;
	double whole, looking;

	pacer->need.cpu = usage_update(&pacer->usage, now);
	meter->busy = fmax(pacer->need.cpu, 1);
	meter->reading_ns = tracee_reading_ns(pacer->tracee);
	pacer->need.demand = plan_demand(&pacer->gauges, meter->reading_ns);
	whole = claim_renew(&pacer->claim, &pacer->need, now);
	pacer->look_period_ns = choose_look_period(pacer, whole);
	looking = pacer->look_cost_ns / (double)pacer->look_period_ns;
	if (usage_clock(&pacer->usage))
		looking *= fmin(pacer->need.cpu, 1);
	meter->allowance = fmax(whole - looking, whole * SHARE_LEFT_BY_LOOKS);
}

static void change_paces(struct pacer *pacer, uint64_t now, bool alarmed)
{
	/* The usual rate counts the time before the governor as idle, which an estimate must not.
	 */
	const double youth = -expm1(-(double)MAX(now - pacer->born_ns, 1) / MEMORY_NS);
	struct gauges *changing = &pacer->scratch;

	changing->count = 0;
	for (size_t i = 0; i < pacer->gauges.count; i++)
		if (pacer->gauges.items[i]->next_pace != pacer->gauges.items[i]->pace)
			changing->items[changing->count++] = pacer->gauges.items[i];
	if (!changing->count)
		return;
	windows_close(&pacer->windows);
	for (size_t i = 0; i < changing->count; i++) {
		struct gauge *gauge = changing->items[i];

		if (gauge->next_pace == PACE_SAMPLED)
			gauge->usual = fmax(gauge->usual / youth, alarmed ? gauge->burst : 0);
		gauge_clock(gauge, now_ns());
		set_pace(pacer, gauge, gauge->next_pace);
	}
	meter_throttle(&pacer->meter, changing->items, changing->count, THROTTLE_NONE);
	meter_read(&pacer->meter, changing->items, changing->count);
	for (size_t i = 0; i < changing->count; i++)
		follow_throttle(pacer, changing->items[i]);
	windows_enlist(&pacer->windows, &pacer->gauges);
}

/* @terms holds only what the last look has found of a burst. */
static void plan(struct pacer *pacer, uint64_t now, struct terms terms)
{
	update_rates(pacer, now);
	renew_allowance(pacer, now);
	terms.allowance = pacer->meter.allowance;
	terms.busy = pacer->meter.busy;
	terms.reading_ns = pacer->meter.reading_ns;
	terms.may_step_up = now - pacer->alarmed_ns >= CALM_NS;
	plan_paces(&pacer->gauges, &terms, &pacer->scratch);
	change_paces(pacer, now, terms.timing_slowdown > 0);
}

/* From the calls that the last reading has left in the meter. */
static struct terms find_bursts(struct pacer *pacer, uint64_t span_ns)
{
	const bool traps = !pacer->tracee->attachment->engine->patches_code;
	double cost = 0, load, slowdown;

	for (size_t i = 0; i < pacer->gauges.count; i++) {
		struct gauge *gauge = pacer->gauges.items[i];
		const double calls = (double)pacer->meter.calls[i];

		gauge->burst = calls / (double)span_ns;
		cost += calls * gauge_price(gauge, gauge->probe->throttle, 0);
	}
	load = meter_load(&pacer->meter, cost, span_ns);
	slowdown = 1 / (1 - fmin(load, LOAD_SATURATED));
	if (traps && load > LOAD_SATURATED)
		slowdown = SLOWDOWN_SATURATED;
	/* Counting by a stub does so little harm that it can wait for a look without timing. */
	return (struct terms){ .timing_slowdown = slowdown,
			       .counting_slowdown = traps ? slowdown : 1 };
}

void pacer_look(struct pacer *pacer)
{
	const uint64_t now = now_ns(), elapsed = now - pacer->looked_ns;
	/* The alarm has let more than a period pass only if the target was idle for the rest. */
	const uint64_t span = MAX(MIN(elapsed, pacer->look_period_ns), 1);
	const double income = SHARE_UNSTEPPED * pacer->meter.allowance;
	double cost, excess;

	meter_read(&pacer->meter, pacer->gauges.items, pacer->gauges.count);
	cost = pacer->meter.steady_ns - pacer->steady_at_look_ns;
	excess = cost / (double)span - income;
	pacer->credit_ns =
		fmin(pacer->credit_ns + income * (double)elapsed - cost, credit_cap(pacer));
	pacer->looked_ns = now;
	pacer->next_look_ns = UINT64_MAX;
	if (pacer->credit_ns < 0) {
		pacer->alarmed_ns = now;
		plan(pacer, now, find_bursts(pacer, span));
		pacer->credit_ns = credit_cap(pacer) / 4;
		pacer->looked_ns = now_ns();
		pacer->next_look_ns = pacer->looked_ns + SOONEST_LOOK_NS;
	} else {
		if (now - pacer->planned_ns >= PLAN_NS)
			plan(pacer, now, (struct terms){});
		if (excess * (double)pacer->look_period_ns > pacer->credit_ns)
			pacer->next_look_ns =
				now + MAX((uint64_t)(pacer->credit_ns / excess), SOONEST_LOOK_NS);
	}
	pacer->steady_at_look_ns = pacer->meter.steady_ns;
}

void pacer_halt(struct pacer *pacer)
{
	const uint64_t now = now_ns();

	windows_close(&pacer->windows);
	meter_read(&pacer->meter, pacer->gauges.items, pacer->gauges.count);
	for (size_t i = 0; i < pacer->windows.stepped.count; i++)
		gauge_clock(pacer->windows.stepped.items[i], now);
	usage_update(&pacer->usage, now);
}

static void start_newcomers(struct pacer *pacer, const struct gauges *gauges)
{
	struct gauges *newcomers = &pacer->scratch;

	newcomers->count = 0;
	for (size_t i = 0; i < gauges->count; i++)
		if (!gauges->items[i]->listed)
			newcomers->items[newcomers->count++] = gauges->items[i];
	meter_start(&pacer->meter, newcomers->items, newcomers->count);
}

/* No estimate makes up for the calls that a session without a budget misses. */
static void check_lifted(struct pacer *pacer, struct gauge *gauge)
{
	struct probe *probe = gauge->probe;

	if (gauge->listed && gauge->limit == PACE_SAMPLED)
		follow_throttle(pacer, gauge);
	else if (probe->level != PROBE_OFF && probe->throttle == THROTTLE_OFF)
		probe->missed = true;
}

/* Lift the throttles of the gauges that have left, or whose limits have risen. */
static void let_go(struct pacer *pacer, const struct gauges *staying)
{
	struct gauges *old = &pacer->gauges;

	for (size_t i = 0; i < old->count; i++)
		old->items[i]->listed = false;
	for (size_t i = 0; i < staying->count; i++)
		staying->items[i]->listed = true;
	for (size_t i = 0; i < old->count; i++) {
		struct gauge *gauge = old->items[i];

		set_pace(pacer, gauge, gauge->listed ? MIN(gauge->pace, gauge->limit) : PACE_FULL);
		if (!gauge->listed)
			gauge->usual = 0;
	}
	/* This also brings back the throttles that arming has taken off. */
	meter_throttle(&pacer->meter, old->items, old->count, THROTTLE_NONE);
	meter_mute(&pacer->meter, old->items, old->count);
	meter_read(&pacer->meter, old->items, old->count);
	for (size_t i = 0; i < old->count; i++)
		check_lifted(pacer, old->items[i]);
	old->count = 0;
	windows_reset(&pacer->windows);
}

int pacer_resume(struct pacer *pacer, const struct gauges *gauges, const void *session,
		 uint32_t budget_ppm)
{
	const bool idle = !pacer->gauges.count;
	const int r = ARRAY_RESERVE(&pacer->gauges, gauges->count)	    ?:
			      ARRAY_RESERVE(&pacer->scratch, gauges->count) ?:
			      meter_reserve(&pacer->meter, gauges->count)   ?:
			      windows_reserve(&pacer->windows, gauges->count);

	if (r == 0)
		start_newcomers(pacer, gauges);
	let_go(pacer, r < 0 ? &(struct gauges){} : gauges);
	if (r < 0 || !gauges->count) {
		claim_withdraw(&pacer->claim);
		return r;
	}
	for (size_t i = 0; i < gauges->count; i++)
		pacer->gauges.items[pacer->gauges.count++] = gauges->items[i];
	windows_enlist(&pacer->windows, &pacer->gauges);
	pacer->need.session = session;
	pacer->need.budget = (double)budget_ppm / PPM;
	renew_allowance(pacer, now_ns());
	if (idle) {
		pacer->born_ns = pacer->planned_ns = pacer->looked_ns = now_ns();
		pacer->credit_ns = credit_cap(pacer);
		pacer->steady_at_look_ns = pacer->meter.steady_ns;
	}
	pacer->next_look_ns = now_ns() + SOONEST_LOOK_NS;
	return 0;
}
