// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "filter.h"

void xt_filter_init(struct xt_filter *filter, ftrace_func_t handler)
{
	/* Permanent, or kernel.ftrace_enabled=0 would stop the counts without a word. */
	*filter =
		(struct xt_filter){ .ops = { .func = handler, .flags = FTRACE_OPS_FL_PERMANENT } };
}

void xt_filter_release(struct xt_filter *filter)
{
	ftrace_free_filter(&filter->ops);
}

/* All or none. */
static int add(struct xt_filter *filter, unsigned long *addresses, unsigned int count)
{
	const bool first = !filter->n_sites;
	int err;

	if (!count)
		return 0;
	err = ftrace_set_filter_ips(&filter->ops, addresses, count, false, first);
	if (!err && first)
		err = register_ftrace_function(&filter->ops);
	if (!err)
		filter->n_sites += count;
	return err;
}

/* ftrace does not say which address it refuses. Trials on an unregistered @trial patch nothing. */
static void sift(struct ftrace_ops *trial, unsigned long *addresses, unsigned int count,
		 int *results)
{
	unsigned int done = 0, step = count;

	while (done < count) {
		const unsigned int n = min(step, count - done);
		const int err = ftrace_set_filter_ips(trial, addresses + done, n, false, true);

		cond_resched();
		if (err && n > 1) {
			step = n / 2;
			continue;
		}
		if (err)
			results[done] = err == -EINVAL ? -ENOENT : err;
		done += n;
		step = 2 * n;
	}
}

static int add_known(struct xt_filter *filter, unsigned long *addresses, unsigned int count,
		     int *results)
{
	struct ftrace_ops *trial = kzalloc(sizeof(*trial), GFP_KERNEL);
	unsigned int n_known = 0;

	if (!trial)
		return -ENOMEM;
	sift(trial, addresses, count, results);
	ftrace_free_filter(trial);
	kfree(trial);
	for (unsigned int i = 0; i < count; i++) {
		if (!results[i])
			addresses[n_known++] = addresses[i];
	}
	return add(filter, addresses, n_known);
}

void xt_filter_add(struct xt_filter *filter, unsigned long *addresses, unsigned int count,
		   int *results)
{
	int err = add(filter, addresses, count);

	memset(results, 0, count * sizeof(*results));
	if (err == -EINVAL)
		err = add_known(filter, addresses, count, results);
	for (unsigned int i = 0; i < count; i++)
		results[i] = results[i] ?: err;
}

void xt_filter_clear(struct xt_filter *filter)
{
	if (filter->n_sites)
		unregister_ftrace_function(&filter->ops);
	filter->n_sites = 0;
}

void xt_filter_remove(struct xt_filter *filter, unsigned long *addresses, unsigned int count)
{
	if (count == filter->n_sites) {
		xt_filter_clear(filter);
	} else if (count) {
		/* Without memory the sites stay until all go. The handler skips them. */
		ftrace_set_filter_ips(&filter->ops, addresses, count, true, false);
		filter->n_sites -= count;
	}
}
