// SPDX-License-Identifier: GPL-2.0
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <xtrace/record.h>

#include "capture.h"
#include "guard.h"
#include "loads.h"
#include "map.h"
#include "registers.h"
#include "ring.h"
#include "sled.h"
#include "sleds.h"

#define UNREGISTER_BATCH 2048
#define MAX_LOSSES_AT_ONCE 4096L /* interrupts are off while they are written */

struct trap {
	struct kprobe kprobe;
	struct list_head link; /* in the queue to be unregistered */
	struct sled_hooks *hooks;
	struct xt_site site;
	bool registered;
	bool dormant; /* registered, and disabled by a throttle */
};

struct sled_hooks {
	struct xt_hooks base;
	unsigned long missed; /* how many of the entry's misses have been reckoned */
	bool timing;
	unsigned int n_traps;
	struct trap traps[]; /* the entry first */
};

static atomic_t sites_used;

/* Each call of unregister_kprobes() takes a grace period, so trimmed traps queue up for one. */
static DEFINE_MUTEX(queue_lock);
static LIST_HEAD(queue);

static struct sled_hooks *to_hooks(struct xt_hooks *base)
{
	return container_of(base, struct sled_hooks, base);
}

static void count(const struct trap *trap, unsigned long hits)
{
	const struct xt_probe *probe = trap->hooks->base.probe;

	if (trap->site.effect == XTRACE_EFFECT_ADD)
		this_cpu_add(*probe->calls, hits);
	else if (trap->site.effect == XTRACE_EFFECT_SUBTRACT)
		this_cpu_sub(*probe->calls, hits);
}

/*
 * Under the guard. Kprobes runs no handler inside another, and only counts the hit. The whole call
 * is then missed, so the entry stands for it. Whose call it was is not known.
 */
static void reckon_misses(struct sled_hooks *hooks)
{
	const struct xt_probe *probe = hooks->base.probe;
	const struct trap *entry = hooks->traps;
	const unsigned long known = READ_ONCE(hooks->missed);
	const long fresh = READ_ONCE(entry->kprobe.nmissed) - known;

	if (likely(fresh <= 0) || cmpxchg(&hooks->missed, known, known + fresh) != known)
		return;
	if (!probe->process)
		count(entry, fresh);
	if (!probe->process && !READ_ONCE(hooks->timing))
		return;
	for (long i = 0; i < min(fresh, MAX_LOSSES_AT_ONCE); i++)
		xt_ring_emit(probe, 0, entry->site.code, XTRACE_RECORD_LOST, 0);
}

/* interrupt_context_level(), of another preemption count than the present one. */
static u8 context_level(unsigned int preemption)
{
	return !!(preemption & NMI_MASK) + !!(preemption & (NMI_MASK | HARDIRQ_MASK)) +
	       !!(preemption & (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET));
}

/* An NMI that has interrupted a plain handler makes calls of its own. */
static bool was_called_by_handler(unsigned int preemption)
{
	return xt_guard_held() ||
	       (!(preemption & NMI_MASK) && (raw_cpu_read(xt_guards) & XT_GUARD_PLAIN));
}

static int handle_hit(struct kprobe *kprobe, struct pt_regs *regs)
{
	const struct trap *trap = container_of(kprobe, struct trap, kprobe);
	const struct xt_probe *probe = trap->hooks->base.probe;
	const enum xtrace_level level = READ_ONCE(probe->level);
	const unsigned int trapped = xt_count_before_breakpoint();
	const u8 context = context_level(trapped);
	const struct xt_site *site = &trap->site;
	unsigned long flags;

	if (level == XTRACE_LEVEL_OFF || was_called_by_handler(trapped) ||
	    !xt_probe_covers(probe, context) ||
	    (site->condition && !xt_condition_holds(regs, site->condition - 1)))
		return 0;
	count(trap, 1);
	flags = xt_guard_enter();
	reckon_misses(trap->hooks);
	if (level == XTRACE_LEVEL_TIME) {
		const unsigned long sp = kernel_stack_pointer(regs);

		xt_capture(probe, xt_due_before(site), regs, sp, context);
		xt_ring_emit(probe, sp, site->code, 0, context);
		xt_capture(probe, xt_due_after(site), regs, sp, context);
	}
	xt_guard_leave(flags);
	return 0;
}
NOKPROBE_SYMBOL(handle_hit);

/*
 * Its presence keeps the kernel from turning the breakpoint into a jump. That would run the handler
 * with interrupts on, and every sled that an interrupt met meanwhile would be missed.
 */
static void stay_a_breakpoint(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
}
NOKPROBE_SYMBOL(stay_a_breakpoint);

static bool is_needed(const struct trap *trap, enum xtrace_level level)
{
	return level == XTRACE_LEVEL_TIME ||
	       (level == XTRACE_LEVEL_COUNT && trap->site.effect != XTRACE_EFFECT_NONE);
}

/*
 * register_kprobe() may decode all up to the next symbol. For a module's last function that takes
 * in the padding, whose final byte can begin an instruction and lead the kernel off the page.
 */
static bool can_be_decoded(unsigned long address)
{
	char name[KSYM_SYMBOL_LEN], next;
	unsigned long offset, size;
	const char *place;

	sprint_symbol(name, address);
	place = strchr(name, '+');
	return place && sscanf(place, "+%lx/%lx", &offset, &size) == 2 &&
	       !copy_from_kernel_nofault(&next, (const void *)(address - offset + size), 1);
}

static int set_trap(struct trap *trap)
{
	if (trap->registered)
		return enable_kprobe(&trap->kprobe);
	if (XT_KPROBES_DECODES_FUNCTION && !can_be_decoded(trap->site.offset))
		return -EFAULT;
	trap->kprobe = (struct kprobe){ .addr = (kprobe_opcode_t *)trap->site.offset,
					.pre_handler = handle_hit,
					.post_handler = stay_a_breakpoint };
	return register_kprobe(&trap->kprobe);
}

static void hooks_reckon(struct xt_hooks *base)
{
	const unsigned long flags = xt_guard_enter();

	preempt_disable_notrace();
	reckon_misses(to_hooks(base));
	preempt_enable_notrace();
	xt_guard_leave(flags);
}

/* Misses so far belong to the level so far. */
static void note_level(struct sled_hooks *hooks, enum xtrace_level level)
{
	hooks_reckon(&hooks->base);
	WRITE_ONCE(hooks->timing, level == XTRACE_LEVEL_TIME);
}

static int hooks_extend(struct xt_hooks *base, enum xtrace_level level)
{
	struct sled_hooks *hooks = to_hooks(base);

	if (level == XTRACE_LEVEL_RETURN)
		return -EINVAL;
	for (unsigned int i = 0; i < hooks->n_traps; i++) {
		struct trap *trap = &hooks->traps[i];
		int err;

		if ((trap->registered && !trap->dormant) || !is_needed(trap, level))
			continue;
		err = set_trap(trap);
		if (err)
			return err;
		trap->registered = true;
		trap->dormant = false;
		cond_resched();
	}
	note_level(hooks, level);
	return 0;
}

static void hooks_rest(struct xt_hooks *base, enum xtrace_level level)
{
	struct sled_hooks *hooks = to_hooks(base);

	note_level(hooks, level);
	for (unsigned int i = 0; i < hooks->n_traps; i++) {
		struct trap *trap = &hooks->traps[i];

		if (trap->registered && !trap->dormant && !is_needed(trap, level))
			trap->dormant = !disable_kprobe(&trap->kprobe);
	}
}

static void hooks_trim(struct xt_hooks *base, enum xtrace_level level)
{
	struct sled_hooks *hooks = to_hooks(base);

	note_level(hooks, level);
	mutex_lock(&queue_lock);
	for (unsigned int i = 0; i < hooks->n_traps; i++) {
		struct trap *trap = &hooks->traps[i];

		if (!trap->registered || is_needed(trap, level))
			continue;
		list_add_tail(&trap->link, &queue);
		trap->registered = false;
	}
	mutex_unlock(&queue_lock);
}

void xt_sleds_sync(void)
{
	static struct kprobe *batch[UNREGISTER_BATCH];
	struct trap *trap;
	int count = 0;

	mutex_lock(&queue_lock);
	list_for_each_entry(trap, &queue, link) {
		batch[count++] = &trap->kprobe;
		if (count == ARRAY_SIZE(batch) || list_is_last(&trap->link, &queue)) {
			unregister_kprobes(batch, count);
			count = 0;
		}
	}
	INIT_LIST_HEAD(&queue);
	mutex_unlock(&queue_lock);
}

static void hooks_free(struct xt_hooks *base)
{
	struct sled_hooks *hooks = to_hooks(base);

	atomic_sub(hooks->n_traps, &sites_used);
	kvfree(hooks);
}

static const struct xt_hooks_ops sled_ops = {
	.extend = hooks_extend,
	.trim = hooks_trim,
	.rest = hooks_rest,
	.free = hooks_free,
	.reckon = hooks_reckon,
};

/* At every sled the stack is as the caller left it. A probe ends when its entry's code does. */
static int check_sites(const struct module *module, const struct xt_site *sites,
		       unsigned int n_sites)
{
	const bool is_init = within_module_init(sites->offset, module);
	const struct xt_map *map = xt_load_map(module);

	if (!map)
		return -ENOMEM;
	for (const struct xt_site *site = sites; site < sites + n_sites; site++) {
		if (!xt_map_has_sled(map, site->offset) || site->base != XTRACE_BASE_SP ||
		    site->sp_offset ||
		    !(is_init ? within_module_init(site->offset, module) :
				within_module_core(site->offset, module)))
			return -EINVAL;
	}
	return 0;
}

struct xt_hooks *xt_sled_hooks_new(struct module *module, const struct xt_site *sites,
				   unsigned int n_sites)
{
	const int err = check_sites(module, sites, n_sites);
	struct sled_hooks *hooks;

	if (err)
		return ERR_PTR(err);
	if (!xt_quota_take(&sites_used, n_sites, XTRACE_MAX_SLED_SITES))
		return ERR_PTR(-ENOSPC);
	hooks = kvzalloc(struct_size(hooks, traps, n_sites), GFP_KERNEL_ACCOUNT);
	if (!hooks) {
		atomic_sub(n_sites, &sites_used);
		return ERR_PTR(-ENOMEM);
	}
	hooks->base.ops = &sled_ops;
	hooks->n_traps = n_sites;
	for (unsigned int i = 0; i < n_sites; i++) {
		hooks->traps[i].hooks = hooks;
		hooks->traps[i].site = sites[i];
	}
	return &hooks->base;
}
