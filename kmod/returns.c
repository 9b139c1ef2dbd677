// SPDX-License-Identifier: GPL-2.0
/*
 * One kretprobe, never armed, supplies a pool of return hooks for every function. The ftrace
 * handler calls its pre_handler, which takes a hook and redirects the return to the kernel's
 * trampoline. So timing a function patches no more code than counting it.
 *
 * The pool and the trampoline are the kernel's. When the kretprobe is unregistered the kernel
 * forgets our handler, and frees each hook as its function returns, however late.
 */
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "capture.h"
#include "compat.h"
#include "guard.h"
#include "returns.h"
#include "ring.h"

/* Only with the graph tracer does the kernel hide from ftrace the functions that switch stacks. */
#if defined(CONFIG_KRETPROBE_ON_RETHOOK) && defined(CONFIG_FUNCTION_GRAPH_TRACER)

static unsigned int return_pool = XTRACE_DEFAULT_RETURNS;

static int set_return_pool(const char *text, const struct kernel_param *parameter)
{
	return param_set_uint_minmax(text, parameter, 1, XTRACE_MAX_RETURNS);
}

static const struct kernel_param_ops return_pool_ops = {
	.set = set_return_pool,
	.get = param_get_uint,
};

module_param_cb(return_pool, &return_pool_ops, &return_pool, 0644);
MODULE_PARM_DESC(return_pool, "Timed kernel calls in progress at once; read when timing starts");

struct xt_lease {
	u32 set_id; /* 0 while it is free */
};

/* What a return needs to know of its entry. */
struct call {
	const struct xt_lease *lease;
	const struct xt_probe *probe; /* valid while @lease has @set_id */
	unsigned long sp;
	u32 set_id;
	u8 code;
	u8 context;
};

static struct xt_lease leases[XTRACE_MAX_KERNEL_SETS];
static unsigned int n_leases;
static struct kretprobe pool;
static unsigned int pool_size; /* 0 while there is no pool */

static __always_inline struct call *call_of(struct rethook_node *node)
{
	return (struct call *)container_of(node, struct kretprobe_instance, node)->data;
}

/*
 * The task that suspends or hibernates the machine resumes in an outer frame. The hooks of the
 * calls that it abandons would send its next timed return to their callers.
 */
static __always_inline bool may_abandon_calls(void)
{
	return current->flags & PF_SUSPEND_TASK;
}

bool xt_return_hook(const struct xt_lease *lease, const struct xt_probe *probe,
		    struct pt_regs *regs, u8 code, u8 context)
{
	const struct llist_node *before = current->rethooks.first;
	struct llist_node *top;

	/* An NMI could find the pool in the middle of taking a hook back. */
	if (unlikely(in_nmi() || may_abandon_calls()))
		return false;
	/* The pool relies on RCU, which ignores a CPU that is coming up or going down. */
	if (unlikely(!cpu_online(raw_smp_processor_id())))
		return false;
	pool.kp.pre_handler(&pool.kp, regs);
	top = current->rethooks.first;
	if (unlikely(top == before))
		return false;
	*call_of(container_of(top, struct rethook_node, llist)) = (struct call){
		.lease = lease,
		.probe = probe,
		.sp = kernel_stack_pointer(regs),
		.set_id = probe->set_id,
		.code = code,
		.context = context,
	};
	return true;
}

/* With preemption off. No hook is set under the guard, so none returns under it. */
static void handle_return(XT_RETHOOK_PARAMETERS(node))
{
	const struct call *call = call_of(node);
	unsigned long flags;

	if (READ_ONCE(call->lease->set_id) != call->set_id ||
	    READ_ONCE(call->probe->level) != XTRACE_LEVEL_RETURN)
		return;
	flags = xt_guard_enter();
	xt_capture(call->probe, XT_RESULT, regs, call->sp, call->context);
	xt_ring_emit(call->probe, call->sp, call->code, 0, call->context);
	xt_guard_leave(flags);
}

static noinline void pool_anchor(void)
{
	barrier();
}

void xt_returns_exit(void)
{
	if (!pool_size)
		return;
	unregister_kretprobe(&pool);
	pool_size = 0;
}

/* An idle pool is kept: one sleeping call would pin all the memory of each that had ended. */
static int pool_open(void)
{
	const unsigned int size = READ_ONCE(return_pool);
	int err;

	if (size == pool_size)
		return 0;
	xt_returns_exit();

	pool = (struct kretprobe){
		.kp = { .addr = (kprobe_opcode_t *)pool_anchor, .flags = KPROBE_FLAG_DISABLED },
		.maxactive = size,
		.data_size = sizeof(struct call),
	};
	err = register_kretprobe(&pool);
	if (err)
		return err;
	/*
	 * The kretprobe's own handler ends by clearing the CPU's current kprobe. That would wreck
	 * any kprobe during whose handler a timed function returns.
	 */
	rcu_assign_pointer(pool.rh->handler, handle_return);
	pool_size = size;
	return 0;
}

struct xt_lease *xt_lease_new(u32 set_id)
{
	struct xt_lease *lease = leases;
	const int err = n_leases ? 0 : pool_open();

	if (err)
		return ERR_PTR(err);
	/* There is one for each kernel set. */
	while (lease->set_id)
		lease++;
	WRITE_ONCE(lease->set_id, set_id);
	n_leases++;
	return lease;
}

void xt_lease_free(struct xt_lease *lease)
{
	WRITE_ONCE(lease->set_id, 0);
	n_leases--;
	xt_handlers_sync();
}

bool xt_return_is_safe(unsigned long function)
{
	char name[KSYM_SYMBOL_LEN];

	if (!IS_ENABLED(CONFIG_PROVE_RCU))
		return true;
	sprint_symbol_no_offset(name, function);
	return !str_has_prefix(name, "rcu_read_lock_") && !str_has_prefix(name, "rcu_lockdep_");
}

#else

void xt_returns_exit(void)
{
}

struct xt_lease *xt_lease_new(u32 set_id)
{
	return ERR_PTR(-EOPNOTSUPP);
}

void xt_lease_free(struct xt_lease *lease)
{
}

bool xt_return_is_safe(unsigned long function)
{
	return false;
}

bool xt_return_hook(const struct xt_lease *lease, const struct xt_probe *probe,
		    struct pt_regs *regs, u8 code, u8 context)
{
	return false;
}

#endif
