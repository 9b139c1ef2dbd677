// SPDX-License-Identifier: GPL-2.0
#include <linux/file.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include <xtrace/record.h>

#include "capture.h"
#include "compat.h"
#include "event.h"
#include "registers.h"
#include "uprobe.h"

#define TIMING_LEVELS (BIT(XTRACE_LEVEL_TIME) | BIT(XTRACE_LEVEL_RETURN))

/*
 * One per site. The kernel promises no order among the consumers of one address, so only the
 * first trap of each is registered, and it runs the others.
 */
struct trap {
	struct xt_consumer consumer;
	struct uprobe_hooks *hooks;
	struct trap *next; /* at the same offset */
	struct xt_site site;
	u8 sends_at; /* masks of levels */
	u8 registered_at;
	bool registered;
};

struct uprobe_hooks {
	struct xt_hooks base;
	const struct mm_struct *mm;
	struct file *file;
	struct inode *inode;
	bool file_wide;
	bool has_return;
	unsigned int n_traps;
	struct trap traps[]; /* the entry first, and the return probe last */
};

static struct trap *to_trap(struct uprobe_consumer *consumer)
{
	return container_of(consumer, struct trap, consumer.base);
}

static struct uprobe_hooks *to_hooks(struct xt_hooks *base)
{
	return container_of(base, struct uprobe_hooks, base);
}

static bool covers(const struct uprobe_hooks *hooks, const struct mm_struct *mm)
{
	return (hooks->mm == mm) != hooks->file_wide;
}

static bool wants_breakpoint(XT_FILTER_PARAMETERS(consumer, mm))
{
	return covers(to_trap(consumer)->hooks, mm);
}

/*
 * The filter is not enough: another consumer may share the breakpoint, and a forked child inherits
 * it. The kernel takes it out of a process in which every consumer answers so.
 */
static int check_process(struct uprobe_consumer *consumer, struct pt_regs *regs)
{
	return covers(to_trap(consumer)->hooks, current->mm) ? 0 : UPROBE_HANDLER_REMOVE;
}

/* Past its depth limit the kernel sets no return probe, and tells nobody. */
static bool misses_return(const struct trap *trap, enum xtrace_level level)
{
	return level == XTRACE_LEVEL_RETURN && trap == trap->hooks->traps &&
	       current->utask->depth >= MAX_URETPROBE_DEPTH;
}

static void send_hit(const struct trap *trap, struct pt_regs *regs, unsigned long sp, u8 flags)
{
	const struct xt_probe *probe = trap->hooks->base.probe;

	xt_capture(probe, xt_due_before(&trap->site), regs, sp, XT_CONTEXT_USER);
	trace_xtrace_hit(probe, sp, trap->site.code, flags);
	xt_capture(probe, xt_due_after(&trap->site), regs, sp, XT_CONTEXT_USER);
}

static void run_trap(const struct trap *trap, struct pt_regs *regs, enum xtrace_level level)
{
	const struct xt_probe *probe = trap->hooks->base.probe;
	const struct xt_site *site = &trap->site;
	unsigned long base;

	if (site->condition && !xt_condition_holds(regs, site->condition - 1))
		return;
	if (site->effect == XTRACE_EFFECT_ADD)
		this_cpu_inc(*probe->calls);
	else if (site->effect == XTRACE_EFFECT_SUBTRACT)
		this_cpu_dec(*probe->calls);
	if (!(trap->sends_at & BIT(level)))
		return;
	base = site->base == XTRACE_BASE_FP ? frame_pointer(regs) : user_stack_pointer(regs);
	send_hit(trap, regs, base + site->sp_offset,
		 misses_return(trap, level) ? XTRACE_RECORD_LOST : 0);
}

static int handle_hit(struct uprobe_consumer *consumer, struct pt_regs *regs)
{
	const struct trap *trap = to_trap(consumer);
	const enum xtrace_level level = READ_ONCE(trap->hooks->base.probe->level);
	const int verdict = check_process(consumer, regs);

	if (verdict || level == XTRACE_LEVEL_OFF)
		return verdict;
	for (; trap; trap = trap->next)
		run_trap(trap, regs, level);
	return 0;
}

static int handle_return(struct uprobe_consumer *consumer, unsigned long function,
			 struct pt_regs *regs)
{
	const struct trap *trap = to_trap(consumer);
	const struct xt_probe *probe = trap->hooks->base.probe;

	if (!check_process(consumer, regs) && READ_ONCE(probe->level) == XTRACE_LEVEL_RETURN)
		send_hit(trap, regs, xt_sp_before_return(regs), 0);
	return 0;
}

static bool is_needed(const struct trap *trap, enum xtrace_level level)
{
	return trap->registered_at & BIT(level);
}

static int hooks_extend(struct xt_hooks *base, enum xtrace_level level)
{
	struct uprobe_hooks *hooks = to_hooks(base);

	if (level == XTRACE_LEVEL_RETURN && !hooks->has_return)
		return -EINVAL;
	for (unsigned int i = 0; i < hooks->n_traps; i++) {
		struct trap *trap = &hooks->traps[i];
		int err;

		if (trap->registered || !is_needed(trap, level))
			continue;
		err = xt_consumer_register(&trap->consumer, hooks->inode, trap->site.offset);
		if (err)
			return err == -ENOTSUPP ? -EOPNOTSUPP : err;
		trap->registered = true;
		cond_resched();
	}
	return 0;
}

static void hooks_trim(struct xt_hooks *base, enum xtrace_level level)
{
	struct uprobe_hooks *hooks = to_hooks(base);

	for (unsigned int i = 0; i < hooks->n_traps; i++) {
		struct trap *trap = &hooks->traps[i];

		if (!trap->registered || is_needed(trap, level))
			continue;
		xt_consumer_unregister(&trap->consumer, hooks->inode, trap->site.offset);
		trap->registered = false;
		cond_resched();
	}
}

static void hooks_free(struct xt_hooks *base)
{
	struct uprobe_hooks *hooks = to_hooks(base);

	iput(hooks->inode);
	fput(hooks->file);
	xt_sites_give(hooks->n_traps);
	kvfree(hooks);
}

static const struct xt_hooks_ops uprobe_ops = {
	.extend = hooks_extend,
	.trim = hooks_trim,
	.free = hooks_free,
};

static struct trap *append_trap(struct uprobe_hooks *hooks, const struct xt_site *site)
{
	struct trap *trap = &hooks->traps[hooks->n_traps++];

	trap->hooks = hooks;
	trap->site = *site;
	trap->consumer.base.filter = wants_breakpoint;
	return trap;
}

static void add_site(struct uprobe_hooks *hooks, const struct xt_site *site)
{
	struct trap *trap = append_trap(hooks, site);
	struct trap *first = hooks->traps, *last;

	while (first->site.offset != site->offset)
		first++;
	if (first == trap) {
		trap->consumer.base.handler = handle_hit;
	} else {
		for (last = first; last->next;)
			last = last->next;
		last->next = trap;
	}
	trap->sends_at = site->is_exit ? BIT(XTRACE_LEVEL_TIME) : TIMING_LEVELS;
	first->registered_at |= trap->sends_at;
	if (site->effect != XTRACE_EFFECT_NONE)
		first->registered_at |= BIT(XTRACE_LEVEL_COUNT) | TIMING_LEVELS;
}

/* A consumer of its own, so that the one that counts stays as timing comes and goes. */
static void add_return(struct uprobe_hooks *hooks, u64 offset, u8 code)
{
	const struct xt_site site = { .offset = offset, .code = code, .is_exit = true };
	struct trap *trap = append_trap(hooks, &site);

	trap->consumer.base.handler = check_process;
	trap->consumer.base.ret_handler = handle_return;
	trap->registered_at = BIT(XTRACE_LEVEL_RETURN);
	hooks->has_return = true;
}

struct xt_hooks *xt_uprobe_hooks_new(const struct xt_uprobe_spec *spec)
{
	const unsigned int n_traps = spec->n_sites + spec->has_return;
	struct uprobe_hooks *hooks;

	if (!xt_sites_take(n_traps))
		return ERR_PTR(-ENOSPC);
	hooks = kvzalloc(struct_size(hooks, traps, n_traps), GFP_KERNEL_ACCOUNT);
	if (!hooks) {
		xt_sites_give(n_traps);
		return ERR_PTR(-ENOMEM);
	}
	hooks->base.ops = &uprobe_ops;
	hooks->mm = spec->mm;
	hooks->file_wide = spec->file_wide;
	/* The file keeps the mount. On overlayfs, what a process maps is the inode beneath. */
	hooks->file = get_file(spec->file);
	hooks->inode = d_real_inode(file_dentry(spec->file));
	ihold(hooks->inode);
	for (unsigned int i = 0; i < spec->n_sites; i++)
		add_site(hooks, &spec->sites[i]);
	if (spec->has_return)
		add_return(hooks, spec->return_offset, spec->return_code);
	return &hooks->base;
}
