// SPDX-License-Identifier: GPL-2.0
#include <linux/sched/signal.h>

#include "ftrace.h"
#include "kernel.h"
#include "loads.h"
#include "text.h"

static LIST_HEAD(kernel_sets);
static atomic_t kernel_sets_used;

static bool is_process(struct pid *pid)
{
	const struct task_struct *leader;
	bool found;

	rcu_read_lock();
	leader = pid_task(pid, PIDTYPE_TGID);
	/* The main thread may have exited before the others. */
	found = leader && atomic_read(&leader->signal->live);
	rcu_read_unlock();
	return found;
}

static struct xt_set *make_set(u32 client_id, struct pid *pid)
{
	struct xt_ftrace *ftrace = xt_ftrace_new();
	struct xt_set *set;

	if (IS_ERR(ftrace))
		return ERR_CAST(ftrace);
	set = xt_set_alloc(client_id);
	if (IS_ERR(set)) {
		xt_ftrace_free(ftrace);
		return set;
	}
	set->ftrace = ftrace;
	set->process = get_pid(pid);
	return set;
}

struct xt_set *xt_kernel_set_new(u32 client_id, struct pid *pid)
{
	struct xt_set *set;

	if (pid && !is_process(pid))
		return ERR_PTR(-ESRCH);
	if (!xt_quota_take(&kernel_sets_used, 1, XTRACE_MAX_KERNEL_SETS))
		return ERR_PTR(-ENOSPC);
	set = make_set(client_id, pid);
	if (IS_ERR(set)) {
		atomic_dec(&kernel_sets_used);
		return set;
	}
	xt_loads_lock();
	list_add(&set->link, &kernel_sets);
	xt_loads_unlock();
	return set;
}

void xt_kernel_set_free(struct xt_set *set)
{
	struct xt_ftrace *ftrace = set->ftrace;
	struct pid *process = set->process;

	xt_loads_lock();
	list_del(&set->link);
	xt_ftrace_stop(ftrace);
	xt_set_destroy(set);
	xt_loads_unlock();
	xt_ftrace_free(ftrace);
	put_pid(process);
	atomic_dec(&kernel_sets_used);
}

bool xt_kernel_owns(const struct module *module, unsigned long address)
{
	if (!module)
		return xt_in_kernel_image(address);
	/* Init code stays for a moment after its probes have been retired. */
	return within_module_core(address, module) ||
	       (module->state == MODULE_STATE_COMING && within_module_init(address, module));
}

static void retire(struct xt_set *set, const struct module *module, bool init_only)
{
	struct xt_probe *probe;
	unsigned long number;
	bool any = false;

	xa_for_each(&set->probes, number, probe) {
		const unsigned long entry = probe->hooks ? probe->hooks->entry : 0;

		if (within_module_init(entry, module) ||
		    (!init_only && within_module_core(entry, module))) {
			xt_probe_change(probe, XTRACE_LEVEL_OFF, NULL);
			any = true;
		}
	}
	if (!any)
		return;
	xt_ftrace_commit(set->ftrace);
	xt_set_sync(set);
	xa_for_each(&set->probes, number, probe)
		xt_probe_settle(probe);
}

void xt_clients_retire(struct module *module, bool init_only)
{
	struct xt_set *set;

	list_for_each_entry(set, &kernel_sets, link) {
		retire(set, module, init_only);
		cond_resched();
	}
}
