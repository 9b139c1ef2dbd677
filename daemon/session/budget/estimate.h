/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls that a probe has missed while it was off. The rate in each window stands for the time
 * off before it. That alone is noisy where the target works in bursts, or often waits for a
 * processor. So the same is done for the *reference*, the calls of some functions that are always
 * counted. Its error is known, and is taken off as far as the two have been seen to rise and fall
 * together.
 */
#pragma once

struct estimate {
	double calls; /* it never falls */
	double sum;   /* what it would be if it could */

	/* Of the rates in recent windows. */
	unsigned int windows;
	double mean, reference_mean, reference_variance, covariance;
};

/* Rates are calls per nanosecond. */
struct observation {
	double rate, reference_rate; /* in the window */
	double off_ns;		     /* before it */
	double reference_calls;	     /* in that time */
};

/* Both return by how many calls the estimate has grown. */
double estimate_observe(struct estimate *estimate, const struct observation *seen);
double estimate_add(struct estimate *estimate, double calls);
