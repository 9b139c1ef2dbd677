// SPDX-License-Identifier: GPL-2.0
/* The budget's arithmetic: who steps down, and how sessions and the host share an allowance. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "session/budget/plan.h"
#include "session/budget/share.h"

#define PROBES 200
#define TIMED_NS 30
#define COUNTED_NS 1.5
#define CLOSE 1e-9

struct world {
	struct probe probes[PROBES];
	struct gauge gauges[PROBES];
	struct gauge *all[PROBES], *scratch[PROBES];
};

static void init(struct world *world)
{
	*world = (struct world){};
	for (size_t i = 0; i < PROBES; i++) {
		world->probes[i].level = PROBE_TIME;
		world->gauges[i] = (struct gauge){ .probe = &world->probes[i],
						   .limit = PACE_SAMPLED,
						   .price = { TIMED_NS, COUNTED_NS, 0 } };
		world->all[i] = &world->gauges[i];
	}
}

static void plan(struct world *world, const struct terms *terms)
{
	const struct gauges all = { world->all, PROBES, PROBES };
	struct gauges scratch = { world->scratch, 0, PROBES };

	plan_paces(&all, terms, &scratch);
	for (size_t i = 0; i < PROBES; i++)
		world->gauges[i].pace = world->gauges[i].next_pace;
}

static double steady_cost(const struct world *world)
{
	static const double prices[PACES] = { TIMED_NS, COUNTED_NS, 0 };
	double cost = 0;

	for (size_t i = 0; i < PROBES; i++)
		cost += world->gauges[i].usual * prices[world->gauges[i].pace];
	return cost;
}

static void test_hottest_first_and_within_the_allowance(UNUSED void **state)
{
	unsigned int seed = 1, stepped = 0;
	static struct world world;

	for (int round = 0; round < 500; round++) {
		const struct terms terms = { .allowance = 0.001 * (1 + rand_r(&seed) % 100),
					     .busy = 1,
					     .may_step_up = true };
		const int decades = 2 + rand_r(&seed) % 6;

		init(&world);
		for (size_t i = 0; i < PROBES; i++)
			world.gauges[i].usual =
				1e-9 * pow(10, decades * (double)rand_r(&seed) / RAND_MAX);
		plan(&world, &terms);
		assert_true(steady_cost(&world) <= SHARE_UNSTEPPED * terms.allowance + CLOSE);
		for (size_t i = 0; i < PROBES; i++) {
			const struct gauge *a = &world.gauges[i],
					   *b = &world.gauges[(i + 1) % PROBES];

			assert_true(a->usual > b->usual ? a->pace >= b->pace : a->pace <= b->pace);
			stepped += a->pace == PACE_SAMPLED;
		}
	}
	assert_true(stepped > 0);
}

static void test_steps_up_with_a_margin(UNUSED void **state)
{
	struct terms terms = { .allowance = 0.01, .busy = 1, .may_step_up = true };
	static struct world world;
	struct gauge *gauge = &world.gauges[0];
	const struct {
		double timed_cost;
		enum pace pace;
	} steps[] = { { 0.0079, PACE_FULL },  { 0.0081, PACE_COUNTED }, { 0.006, PACE_COUNTED },
		      { 0.06, PACE_COUNTED }, { 0.11, PACE_SAMPLED },	{ 0.06, PACE_SAMPLED },
		      { 0.03, PACE_COUNTED }, { 0.003, PACE_FULL } };

	init(&world);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		gauge->usual = steps[i].timed_cost / TIMED_NS;
		plan(&world, &terms);
		assert_int_equal(gauge->pace, steps[i].pace);
	}
	gauge->pace = PACE_SAMPLED;
	terms.may_step_up = false;
	plan(&world, &terms);
	assert_int_equal(gauge->pace, PACE_SAMPLED);
}

static void test_a_burst_ends_timing_before_counting(UNUSED void **state)
{
	const struct terms terms = {
		.allowance = 0.01, .busy = 1, .timing_slowdown = 1, .counting_slowdown = 1
	};
	static struct world world;

	init(&world);
	world.gauges[0].burst = 0.5 / COUNTED_NS;
	world.gauges[1].burst = 0.05 / COUNTED_NS;
	world.gauges[2].burst = 0.005 / TIMED_NS;
	world.gauges[3].burst = 0.5 / COUNTED_NS;
	world.gauges[3].limit = PACE_COUNTED;
	plan(&world, &terms);
	assert_int_equal(world.gauges[0].pace, PACE_SAMPLED);
	assert_int_equal(world.gauges[1].pace, PACE_COUNTED);
	assert_int_equal(world.gauges[2].pace, PACE_FULL);
	assert_int_equal(world.gauges[3].pace, PACE_COUNTED);
}

static double renew_all(struct claim *claims, const struct need *needs, size_t count, size_t asked)
{
	for (size_t i = 0; i < count; i++)
		claim_renew(&claims[i], &needs[i], NS_PER_S);
	return claim_renew(&claims[asked], &needs[asked], NS_PER_S);
}

static void test_sharing(UNUSED void **state)
{
	const int web = 0, mail = 0;
	struct need needs[] = { { &web, 0.01, 0.25, 1 },
				{ &web, 0.01, 0.25, 1 },
				{ &web, 0.01, 0, 0 },
				{ &mail, 0.1, 4, 1 } };
	struct claim claims[ARRAY_SIZE(needs)] = {};
	const double cap = 0.01 * get_nprocs();

	budget_cap_host(0);
	assert_float_equal(renew_all(claims, needs, 4, 0), 0.005, CLOSE);
	assert_float_equal(renew_all(claims, needs, 4, 3), 0.4, CLOSE);
	/* The others have lapsed by then. */
	assert_float_equal(claim_renew(&claims[0], &needs[0], 10 * NS_PER_S), 0.01, CLOSE);

	/* One that has yet to run gets something, also when the others use more than a core. */
	needs[0].cpu = 2;
	assert_true(renew_all(claims, needs, 4, 2) > 0);
	needs[0].cpu = 0.25;

	/* The modest get all that they would spend, and the greedy what the host has left. */
	budget_cap_host(PPM / 100);
	needs[0].demand = needs[1].demand = 0.001;
	needs[3].cpu = needs[3].demand = get_nprocs();
	assert_float_equal(renew_all(claims, needs, 4, 3), cap - 0.002, 1e-6);
	assert_float_equal(renew_all(claims, needs, 4, 0), 0.005, CLOSE);
	for (size_t i = 0; i < ARRAY_SIZE(claims); i++)
		claim_withdraw(&claims[i]);
}

/* The worst error over some seeds, for a target that works in a third of its windows. */
static double worst_error(double reference_when_busy, double reference_burst)
{
	const double gap_ns = 1e8, rate = 0.01;
	const int windows = 100, moments = 30;
	double worst = 0;

	for (unsigned int start = 1; start <= 20; start++) {
		struct estimate estimate = {};
		unsigned int seed = start;
		double truth = 0;

		for (int i = 0; i < windows; i++) {
			const bool busy = reference_burst > 0 || rand_r(&seed) % 3 == 0;
			const bool bursts = rand_r(&seed) % 50 == 0;
			struct observation seen = { .rate = busy * rate,
						    .reference_rate = busy * reference_when_busy +
								      bursts * reference_burst,
						    .off_ns = gap_ns,
						    .reference_calls =
							    gap_ns * reference_burst / 50 };

			for (int j = 0; j < moments; j++) {
				const bool then = reference_burst > 0 || rand_r(&seed) % 3 == 0;

				truth += then * rate * gap_ns / moments;
				seen.reference_calls +=
					then * reference_when_busy * gap_ns / moments;
			}
			assert_true(estimate_observe(&estimate, &seen) >= 0);
		}
		worst = fmax(worst, fabs(estimate.calls / truth - 1));
	}
	return worst;
}

static void test_reference_helps_only_where_it_is_related(UNUSED void **state)
{
	assert_true(worst_error(0, 0) > 0.2);
	assert_true(worst_error(0.001, 0) < 0.1);
	assert_true(worst_error(0, 1) < 1e-6);
}

static void test_an_estimate_fits_in_a_count(UNUSED void **state)
{
	struct estimate estimate = {};

	estimate_observe(&estimate, &(struct observation){ .rate = 1e9, .off_ns = 1e12 });
	assert_true(estimate.calls > 0 && estimate.calls < (double)INT64_MAX);
}

static void test_time_off_never_runs_backwards(UNUSED void **state)
{
	struct probe probe = { .level = PROBE_TIME, .throttle = THROTTLE_OFF };
	struct gauge gauge = { .probe = &probe };

	gauge_clock(&gauge, 1000);
	gauge_clock(&gauge, 900);
	assert_int_equal(gauge.off_ns, 0);
	gauge_clock(&gauge, 1500);
	assert_int_equal(gauge.off_ns, 500);
}

static void test_parsing(UNUSED void **state)
{
	static const struct {
		const char *text;
		uint32_t ppm;
	} cases[] = { { "5", 50000 }, { "5%", 50000 }, { "1.5 %", 15000 },
		      { ".1", 1000 }, { "100", PPM },  { "OFF", 0 } };
	struct error error;
	uint32_t ppm;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(budget_parse(cases[i].text, &ppm, &error), 0);
		assert_int_equal(ppm, cases[i].ppm);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_hottest_first_and_within_the_allowance),
		cmocka_unit_test(test_steps_up_with_a_margin),
		cmocka_unit_test(test_a_burst_ends_timing_before_counting),
		cmocka_unit_test(test_sharing),
		cmocka_unit_test(test_reference_helps_only_where_it_is_related),
		cmocka_unit_test(test_an_estimate_fits_in_a_count),
		cmocka_unit_test(test_time_off_never_runs_backwards),
		cmocka_unit_test(test_parsing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
