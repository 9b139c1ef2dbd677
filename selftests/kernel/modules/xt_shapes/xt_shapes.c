// SPDX-License-Identifier: GPL-2.0
/*
 * Functions of known shapes, named shape_*, which count their own calls.
 *
 * Writing "COMMAND NUMBER" to /proc/xt_shapes runs a command in the writer's task. Reading gives
 * NAME=CALLS for each function, and NAME:SHORTEST:LONGEST for those that are clocked: no call is
 * shorter than the least time seen inside, or longer than the most seen around.
 */
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <linux/version.h>

#define MAX_DEPTH 200 /* what a kernel stack holds with room to spare */
#define MAX_HOLDERS 8192
#define NAP_US 2000
#define TICK_NS (500 * NSEC_PER_USEC)
#define IDLE_TRIES 2000
#define UNWOUND_FRAMES 4
#define INIT_LEAVES 3
#define EXIT_LEAVES 2

#define SHAPE static noinline __noclone
#define COUNT(name) atomic_long_inc(&tallies[ID_##name].calls)

/* clang-format off */
#define EACH(f) f(leaf) f(branch) f(root) f(recurse) f(tail_first) f(tail_second) f(tail_last) \
	f(sleep) f(migrate) f(interrupted) f(softirq) f(hardirq) f(ipi) f(on_idle) f(held) \
	f(unprobed) f(unwind) f(init) f(teardown)
#define AS_ID(name) ID_##name,
#define AS_NAME(name) "shape_" #name,
enum shape_id { EACH(AS_ID) N_SHAPES };
static const char *const names[] = { EACH(AS_NAME) };
/* clang-format on */

static struct tally {
	atomic_long_t calls;
	u64 shortest, longest;
} tallies[N_SHAPES];

/* Held by a command, for all below and for the tallies' times. */
static DEFINE_MUTEX(lock);
static struct task_struct *holders[MAX_HOLDERS];
static unsigned int n_holders;
static DECLARE_COMPLETION(holder_is_in);
static struct hrtimer hard_timer;
static struct timer_list soft_timer;
static bool fired;

static bool fail_init;
module_param(fail_init, bool, 0);

/* For tests that speak netlink themselves. */
static unsigned long leaf_address;
module_param(leaf_address, ulong, 0400);

SHAPE void shape_leaf(void)
{
	COUNT(leaf);
}

/* Counting last keeps a call from becoming a jump. */
SHAPE void shape_branch(void)
{
	shape_leaf();
	shape_leaf();
	COUNT(branch);
}

SHAPE void shape_root(void)
{
	shape_branch();
	shape_leaf();
	COUNT(root);
}

SHAPE void shape_recurse(unsigned int depth)
{
	if (depth > 1)
		shape_recurse(depth - 1);
	COUNT(recurse);
}

SHAPE long shape_tail_last(long value)
{
	COUNT(tail_last);
	return value + 1;
}

SHAPE long shape_tail_second(long value)
{
	COUNT(tail_second);
	return shape_tail_last(value * 3);
}

SHAPE long shape_tail_first(long value)
{
	COUNT(tail_first);
	return shape_tail_second(value + 2);
}

/* These two return the time that they saw pass, or 0 after a failure. */
SHAPE u64 shape_sleep(void)
{
	u64 start = ktime_get_ns();

	COUNT(sleep);
	usleep_range(NAP_US, 2 * NAP_US);
	shape_leaf();
	return ktime_get_ns() - start;
}

static unsigned int other_cpu(void)
{
	return cpumask_any_but(cpu_online_mask, raw_smp_processor_id());
}

static int move_to(unsigned int cpu)
{
	return cpu < nr_cpu_ids ? set_cpus_allowed_ptr(current, cpumask_of(cpu)) : -ENODEV;
}

SHAPE u64 shape_migrate(void)
{
	u64 start = ktime_get_ns();

	COUNT(migrate);
	shape_leaf();
	if (move_to(other_cpu()))
		return 0;
	shape_leaf();
	return ktime_get_ns() - start;
}

SHAPE void shape_softirq(struct timer_list *timer)
{
	shape_leaf();
	COUNT(softirq);
	WRITE_ONCE(fired, true);
}

SHAPE enum hrtimer_restart shape_hardirq(struct hrtimer *timer)
{
	shape_leaf();
	COUNT(hardirq);
	WRITE_ONCE(fired, true);
	return HRTIMER_NORESTART;
}

SHAPE void shape_ipi(void *unused)
{
	shape_leaf();
	COUNT(ipi);
}

SHAPE void shape_on_idle(void)
{
	shape_leaf();
	COUNT(on_idle);
}

/* Stays on the processor, so that the interrupt comes while this call is open. */
SHAPE void shape_interrupted(bool hard)
{
	WRITE_ONCE(fired, false);
	if (hard)
		hrtimer_start(&hard_timer, TICK_NS, HRTIMER_MODE_REL_PINNED_HARD);
	else
		mod_timer(&soft_timer, jiffies + 1);
	while (!READ_ONCE(fired))
		cond_resched();
	shape_leaf();
	COUNT(interrupted);
}

SHAPE void shape_held(void)
{
	COUNT(held);
	complete(&holder_is_in);
	for (;;) {
		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		schedule();
	}
	__set_current_state(TASK_RUNNING);
}

/* Ftrace can reach it, and kprobes may not. */
SHAPE void shape_unprobed(void)
{
	COUNT(unprobed);
}
NOKPROBE_SYMBOL(shape_unprobed);

SHAPE notrace void shape_hidden(void)
{
	shape_unprobed();
	barrier();
}

/* Whether the kernel's unwinder finds the function @caller above this one. */
SHAPE bool shape_unwind(const char *caller)
{
	unsigned long frames[UNWOUND_FRAMES];
	unsigned int count = stack_trace_save(frames, ARRAY_SIZE(frames), 0);
	char name[KSYM_SYMBOL_LEN];

	COUNT(unwind);
	while (count--) {
		sprint_symbol(name, frames[count]);
		if (str_has_prefix(name, caller))
			return true;
	}
	return false;
}

SHAPE void shape_teardown(void)
{
	for (int i = 0; i < EXIT_LEAVES; i++)
		shape_leaf();
	COUNT(teardown);
}

static int run_clocked(struct tally *tally, u64 (*function)(void))
{
	u64 start = ktime_get_ns();
	u64 inside = function();
	u64 around = ktime_get_ns() - start;

	if (!inside)
		return -ENODEV;
	tally->shortest = min_not_zero(tally->shortest, inside);
	tally->longest = max(tally->longest, around);
	return 0;
}

static int run_tree(void)
{
	shape_root();
	return 0;
}

static int run_tail(void)
{
	long value = jiffies & 0xff;

	return shape_tail_first(value) == (value + 2) * 3 + 1 ? 0 : -EIO;
}

static int run_sleep(void)
{
	return run_clocked(&tallies[ID_sleep], shape_sleep);
}

static int run_migrate(void)
{
	return run_clocked(&tallies[ID_migrate], shape_migrate);
}

/* A handler sets the flag before it returns, so its end is waited for. */
static int run_softirq(void)
{
	shape_interrupted(false);
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
	del_timer_sync(&soft_timer);
#else
	timer_delete_sync(&soft_timer);
#endif
	return 0;
}

static int run_hardirq(void)
{
	shape_interrupted(true);
	hrtimer_cancel(&hard_timer);
	return 0;
}

static int call_other_cpu(smp_call_func_t function, void *argument)
{
	int error;

	get_cpu();
	error = smp_call_function_single(other_cpu(), function, argument, true);
	put_cpu();
	return error;
}

static int run_ipi(void)
{
	return call_other_cpu(shape_ipi, NULL);
}

static void call_if_idle(void *was_idle)
{
	*(bool *)was_idle = is_idle_task(current);
	if (is_idle_task(current))
		shape_on_idle();
}

static int run_idle(void)
{
	bool was_idle = false;

	for (int i = 0; i < IDLE_TRIES; i++) {
		int error = call_other_cpu(call_if_idle, &was_idle);

		if (error || was_idle)
			return error;
		usleep_range(NAP_US, 2 * NAP_US);
	}
	return -EBUSY;
}

static int run_hidden(void)
{
	shape_hidden();
	return 0;
}

static int run_unwind(void)
{
	return shape_unwind(__func__) ? 0 : -EIO;
}

static int call_leaf(struct kprobe *kprobe, struct pt_regs *regs)
{
	shape_leaf();
	return 0;
}

/* Its presence keeps the kprobe a breakpoint. */
static void note_step(struct kprobe *kprobe, struct pt_regs *regs, unsigned long flags)
{
	WRITE_ONCE(fired, true);
}

/* A call within the handler of a kprobe, which must go on to its end. */
static int run_trapped(void)
{
	struct kprobe kprobe = { .addr = (void *)shape_hidden,
				 .pre_handler = call_leaf,
				 .post_handler = note_step };
	const int error = register_kprobe(&kprobe);

	if (error)
		return error;
	WRITE_ONCE(fired, false);
	shape_hidden();
	unregister_kprobe(&kprobe);
	return READ_ONCE(fired) ? 0 : -EIO;
}

static int hold(void *unused)
{
	shape_held();
	return 0;
}

static int run_hold(void)
{
	struct task_struct *task;

	if (n_holders == MAX_HOLDERS)
		return -ENOSPC;
	task = kthread_run(hold, NULL, "xt_held");
	if (IS_ERR(task))
		return PTR_ERR(task);
	holders[n_holders++] = task;
	wait_for_completion(&holder_is_in);
	return 0;
}

static int run_release(void)
{
	while (n_holders)
		kthread_stop(holders[--n_holders]);
	return 0;
}

static int run_reset(void)
{
	memset(tallies, 0, sizeof(tallies));
	return 0;
}

/* The number is how often to run it. Only "recurse" is apart, whose number is a depth. */
static const struct command {
	const char *name;
	int (*run)(void);
} commands[] = {
	{ "tree", run_tree },	    { "tail", run_tail },	{ "sleep", run_sleep },
	{ "migrate", run_migrate }, { "softirq", run_softirq }, { "hardirq", run_hardirq },
	{ "ipi", run_ipi },	    { "idle", run_idle },	{ "hidden", run_hidden },
	{ "hold", run_hold },	    { "release", run_release }, { "reset", run_reset },
	{ "unwind", run_unwind },   { "trapped", run_trapped },
};

static int repeat(const struct command *command, unsigned int times)
{
	int error = 0;

	while (times-- && !error) {
		error = fatal_signal_pending(current) ? -EINTR : command->run();
		cond_resched();
	}
	return error;
}

static int dispatch(const char *name, unsigned int number)
{
	if (!strcmp(name, "recurse") && number <= MAX_DEPTH) {
		shape_recurse(number);
		return 0;
	}
	for (int i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return repeat(&commands[i], number);
	return -EINVAL;
}

static ssize_t control_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	char line[32] = "", name[16];
	unsigned int number;
	int error;

	if (size >= sizeof(line) || copy_from_user(line, text, size) ||
	    sscanf(line, "%15s %u", name, &number) != 2)
		return -EINVAL;
	mutex_lock(&lock);
	error = dispatch(name, number);
	mutex_unlock(&lock);
	return error ?: size;
}

static int control_show(struct seq_file *out, void *unused)
{
	mutex_lock(&lock);
	for (int i = 0; i < N_SHAPES; i++) {
		const struct tally *tally = &tallies[i];

		seq_printf(out, "%s=%ld\n", names[i], atomic_long_read(&tally->calls));
		if (tally->longest)
			seq_printf(out, "%s:%llu:%llu\n", names[i], tally->shortest,
				   tally->longest);
	}
	mutex_unlock(&lock);
	return 0;
}

static int control_open(struct inode *inode, struct file *file)
{
	return single_open(file, control_show, NULL);
}

static const struct proc_ops control_ops = {
	.proc_open = control_open,
	.proc_read = seq_read,
	.proc_write = control_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int __init shape_init(void)
{
	COUNT(init);
	leaf_address = (unsigned long)shape_leaf;
	for (int i = 0; i < INIT_LEAVES; i++)
		shape_leaf();
	if (fail_init)
		return -ENODEV;
	timer_setup(&soft_timer, shape_softirq, TIMER_PINNED);
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
	hrtimer_init(&hard_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	hard_timer.function = shape_hardirq;
#else
	hrtimer_setup(&hard_timer, shape_hardirq, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#endif
	return proc_create(KBUILD_MODNAME, 0600, NULL, &control_ops) ? 0 : -ENOMEM;
}

/* __exit hides a function from ftrace, so the one that it calls stands for it. */
static void __exit leave(void)
{
	remove_proc_entry(KBUILD_MODNAME, NULL);
	run_release();
	shape_teardown();
}

module_init(shape_init);
module_exit(leave);
MODULE_DESCRIPTION("Functions of known shapes, for the tests of xtrace");
MODULE_LICENSE("GPL");
