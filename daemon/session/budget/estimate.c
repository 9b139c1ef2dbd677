// SPDX-License-Identifier: GPL-2.0
#include "session/budget/estimate.h"

#include <math.h>

#define WINDOWS_REMEMBERED 64U
#define WINDOWS_TO_TRUST 4
/* Whatever the target writes to its counters, an estimate must fit in a count. */
#define CALLS_MAX 0x1p60

double estimate_add(struct estimate *estimate, double calls)
{
	const double before = estimate->calls;

	estimate->sum = fmin(estimate->sum + calls, CALLS_MAX);
	estimate->calls = fmax(estimate->calls, estimate->sum);
	return estimate->calls - before;
}

/* The calls that come with one more of the reference: from none, to all in proportion. */
static double slope(const struct estimate *estimate)
{
	if (estimate->windows < WINDOWS_TO_TRUST || estimate->reference_variance <= 0 ||
	    estimate->covariance <= 0)
		return 0;
	return fmin(estimate->covariance / estimate->reference_variance,
		    estimate->mean / estimate->reference_mean);
}

static void learn(struct estimate *estimate, const struct observation *seen)
{
	const double own = seen->rate - estimate->mean;
	const double reference = seen->reference_rate - estimate->reference_mean;
	double weight;

	estimate->windows += estimate->windows < WINDOWS_REMEMBERED;
	weight = 1.0 / estimate->windows;
	estimate->mean += weight * own;
	estimate->reference_mean += weight * reference;
	estimate->covariance = (1 - weight) * (estimate->covariance + weight * own * reference);
	estimate->reference_variance =
		(1 - weight) * (estimate->reference_variance + weight * reference * reference);
}

double estimate_observe(struct estimate *estimate, const struct observation *seen)
{
	/* The slope comes from earlier windows alone, so the correction adds no bias. */
	const double correction =
		slope(estimate) * (seen->reference_calls - seen->reference_rate * seen->off_ns);

	learn(estimate, seen);
	return estimate_add(estimate, seen->rate * seen->off_ns + correction);
}
