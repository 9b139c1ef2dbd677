/* SPDX-License-Identifier: GPL-2.0 */
/* An ftrace_ops that is registered exactly while it has sites: an empty filter would mean all. */
#ifndef XTRACE_FILTER_H
#define XTRACE_FILTER_H

#include <linux/ftrace.h>

struct xt_filter {
	struct ftrace_ops ops;
	unsigned int n_sites;
};

void xt_filter_init(struct xt_filter *filter, ftrace_func_t handler);

/* After xt_filter_clear(): an ftrace that has met a bug refuses to let go of the handler. */
static inline bool xt_filter_is_stuck(const struct xt_filter *filter)
{
	return filter->ops.flags & FTRACE_OPS_FL_ENABLED;
}

/* Once it has no sites, unless it is stuck. */
void xt_filter_release(struct xt_filter *filter);

/*
 * Each is one update of the kernel's code, and may overwrite @addresses. @results gets 0 or a
 * negative errno for each.
 */
void xt_filter_add(struct xt_filter *filter, unsigned long *addresses, unsigned int count,
		   int *results);
void xt_filter_remove(struct xt_filter *filter, unsigned long *addresses, unsigned int count);
void xt_filter_clear(struct xt_filter *filter);

#endif
