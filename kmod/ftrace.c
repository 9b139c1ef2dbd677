// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <linux/slab.h>

#include <xtrace/record.h>

#include "capture.h"
#include "compat.h"
#include "filter.h"
#include "ftrace.h"
#include "guard.h"
#include "returns.h"
#include "ring.h"
#include "table.h"
#include "text.h"

struct xt_ftrace {
	struct xt_filter filter;
	struct xt_table *table;		   /* from sites to their hooks */
	struct xt_lease *lease;		   /* from the first timed probe on */
	struct list_head joining, leaving; /* hooks that wait for the commit */
};

struct ftrace_hooks {
	struct xt_hooks base;
	struct xt_ftrace *ftrace;
	struct xt_ftrace_spec spec;
	unsigned long site; /* 0 unless it is in the table */
	unsigned long filter_address;
	struct list_head link;
};

/* Room for one update, so that turning probes off needs no memory of ours. */
static unsigned long addresses[XTRACE_MAX_BATCH];
static int results[XTRACE_MAX_BATCH];

static struct ftrace_hooks *to_hooks(struct xt_hooks *base)
{
	return container_of(base, struct ftrace_hooks, base);
}

static noinline void time_call(const struct ftrace_hooks *hooks, struct ftrace_regs *saved)
{
	struct pt_regs room __uninitialized;
	struct pt_regs *regs = xt_ftrace_entry_regs(saved, &room);
	const struct xt_probe *probe = hooks->base.probe;
	const u8 context = interrupt_context_level();
	const unsigned long flags = xt_guard_enter();
	const unsigned long sp = kernel_stack_pointer(regs);
	bool hooked;

	/* Before the hook replaces the return address. */
	xt_capture(probe, XT_CALLER, regs, sp, context);
	hooked =
		xt_return_hook(hooks->ftrace->lease, probe, regs, hooks->spec.return_code, context);
	xt_ftrace_redirect(saved, regs);
	xt_ring_emit(probe, sp, hooks->spec.code, hooked ? 0 : XTRACE_RECORD_LOST, context);
	if (likely(hooked))
		xt_capture(probe, XT_ARGUMENTS, regs, sp, context);
	xt_guard_leave(flags);
}

/* Counting calls nothing, so it needs no guard of its own, and may be interrupted anywhere. */
static void handle_call(unsigned long site, unsigned long caller, struct ftrace_ops *ops,
			struct ftrace_regs *regs)
{
	const struct xt_ftrace *ftrace = container_of(ops, struct xt_ftrace, filter.ops);
	const struct ftrace_hooks *hooks;

	preempt_disable_notrace();
	hooks = xt_table_find(READ_ONCE(ftrace->table), site);
	if (likely(hooks && !xt_guard_held())) {
		const struct xt_probe *probe = hooks->base.probe;
		const enum xtrace_level level = smp_load_acquire(&probe->level);

		if (level != XTRACE_LEVEL_OFF &&
		    (likely(!probe->process) ||
		     xt_probe_covers(probe, interrupt_context_level()))) {
			this_cpu_inc(*probe->calls);
			if (level == XTRACE_LEVEL_RETURN)
				time_call(hooks, regs);
		}
	}
	preempt_enable_notrace();
}

static int allow_timing(struct ftrace_hooks *hooks)
{
	struct xt_lease *lease = hooks->ftrace->lease;

	if (!hooks->spec.has_return)
		return -EINVAL;
	if (!xt_return_is_safe(hooks->spec.function))
		return -EOPNOTSUPP;
	lease = lease ?: xt_lease_new(hooks->base.probe->set_id);
	if (IS_ERR(lease))
		return PTR_ERR(lease);
	hooks->ftrace->lease = lease;
	return 0;
}

static int join(struct ftrace_hooks *hooks)
{
	const unsigned long site = xt_ftrace_site(hooks->spec.function);
	const int err = site ? xt_table_add(&hooks->ftrace->table, site, hooks) : -ENOENT;

	if (err)
		return err;
	hooks->site = site;
	hooks->filter_address = xt_ftrace_filter_address(site);
	list_add_tail(&hooks->link, &hooks->ftrace->joining);
	return 0;
}

static int hooks_extend(struct xt_hooks *base, enum xtrace_level level)
{
	struct ftrace_hooks *hooks = to_hooks(base);
	const int err = level == XTRACE_LEVEL_RETURN ? allow_timing(hooks) : 0;

	if (level == XTRACE_LEVEL_TIME)
		return -EINVAL;
	return err || hooks->site || level == XTRACE_LEVEL_OFF ? err : join(hooks);
}

static void hooks_trim(struct xt_hooks *base, enum xtrace_level level)
{
	struct ftrace_hooks *hooks = to_hooks(base);

	if (level != XTRACE_LEVEL_OFF || !hooks->site)
		return;
	xt_table_remove(hooks->ftrace->table, hooks->site);
	hooks->site = 0;
	if (!base->refusal && hooks->ftrace->filter.n_sites)
		list_add_tail(&hooks->link, &hooks->ftrace->leaving);
}

static void hooks_free(struct xt_hooks *base)
{
	xt_sites_give(1);
	kfree(to_hooks(base));
}

static const struct xt_hooks_ops hooks_ops = {
	.extend = hooks_extend,
	.trim = hooks_trim,
	.free = hooks_free,
};

struct xt_hooks *xt_ftrace_hooks_new(struct xt_ftrace *ftrace, const struct xt_ftrace_spec *spec)
{
	struct ftrace_hooks *hooks;

	if (!xt_sites_take(1))
		return ERR_PTR(-ENOSPC);
	hooks = kzalloc(sizeof(*hooks), GFP_KERNEL_ACCOUNT);
	if (!hooks) {
		xt_sites_give(1);
		return ERR_PTR(-ENOMEM);
	}
	hooks->base.ops = &hooks_ops;
	hooks->ftrace = ftrace;
	hooks->spec = *spec;
	return &hooks->base;
}

/* Copy the first addresses of @list, and return their number. */
static unsigned int gather(const struct list_head *list)
{
	const struct ftrace_hooks *hooks;
	unsigned int count = 0;

	list_for_each_entry(hooks, list, link) {
		addresses[count++] = hooks->filter_address;
		if (count == ARRAY_SIZE(addresses))
			break;
	}
	return count;
}

static struct ftrace_hooks *pop(struct list_head *list)
{
	struct ftrace_hooks *hooks = list_first_entry(list, struct ftrace_hooks, link);

	list_del(&hooks->link);
	return hooks;
}

/* Those that leave go first: a probe that joins may have the site of one of them. */
void xt_ftrace_commit(struct xt_ftrace *ftrace)
{
	unsigned int count;

	while ((count = gather(&ftrace->leaving))) {
		xt_filter_remove(&ftrace->filter, addresses, count);
		while (count--)
			pop(&ftrace->leaving);
	}
	while ((count = gather(&ftrace->joining))) {
		xt_filter_add(&ftrace->filter, addresses, count, results);
		for (unsigned int i = 0; i < count; i++)
			pop(&ftrace->joining)->base.refusal = results[i];
	}
}

struct xt_ftrace *xt_ftrace_new(void)
{
	struct xt_ftrace *ftrace = kzalloc(sizeof(*ftrace), GFP_KERNEL_ACCOUNT);

	if (!ftrace)
		return ERR_PTR(-ENOMEM);
	xt_filter_init(&ftrace->filter, handle_call);
	INIT_LIST_HEAD(&ftrace->joining);
	INIT_LIST_HEAD(&ftrace->leaving);
	return ftrace;
}

/* Unregistering waits for the entry handlers. */
void xt_ftrace_stop(struct xt_ftrace *ftrace)
{
	xt_filter_clear(&ftrace->filter);
	if (xt_filter_is_stuck(&ftrace->filter)) {
		xt_table_clear(ftrace->table);
		xt_handlers_sync();
	}
	if (ftrace->lease)
		xt_lease_free(ftrace->lease);
	ftrace->lease = NULL;
}

void xt_ftrace_free(struct xt_ftrace *ftrace)
{
	/* The handler will be called for ever, so its code and its empty table have to stay. */
	if (xt_filter_is_stuck(&ftrace->filter)) {
		__module_get(THIS_MODULE);
		return;
	}
	xt_filter_release(&ftrace->filter);
	kvfree(ftrace->table);
	kfree(ftrace);
}
