// SPDX-License-Identifier: GPL-2.0
/* Functions with XRay sleds. Writing N to the parameter "run" calls each shape N times. */
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#define DEPTH 10

static bool fail;
module_param(fail, bool, 0);
static DEFINE_PER_CPU(unsigned long, work);

/* Not static, so that the compiler keeps their names and arguments. */
#define SHAPE(name)                \
	void name(unsigned int n); \
	noinline void name(unsigned int n)

/* A kernel with frame pointers is otherwise built without tail calls. Sparse cannot parse this. */
#ifdef __CHECKER__
#define TAIL
#else
#define TAIL __attribute__((musttail)) return
#endif

SHAPE(sled_leaf)
{
	this_cpu_add(work, n);
}

SHAPE(sled_plain)
{
	sled_leaf(n);
	sled_leaf(n);
	barrier();
}

SHAPE(sled_recurse)
{
	if (n > 1)
		sled_recurse(n - 1);
	barrier();
}

SHAPE(sled_tail)
{
	TAIL sled_leaf(n + 1);
}

static void (*pointer)(unsigned int n) = sled_leaf;

SHAPE(sled_indirect)
{
	TAIL READ_ONCE(pointer)(n);
}

/* Its tail call leaves the module. */
SHAPE(sled_sleep)
{
	TAIL msleep(n);
}

static void sled_interrupt(struct irq_work *unused)
{
	sled_leaf(1);
	barrier();
}

static struct irq_work interrupt = IRQ_WORK_INIT_HARD(sled_interrupt);

SHAPE(sled_interrupted)
{
	irq_work_queue(&interrupt);
	irq_work_sync(&interrupt);
	barrier();
}

static int run(const char *text, const struct kernel_param *parameter)
{
	unsigned int times;
	const int err = kstrtouint(text, 0, &times);

	while (!err && times--) {
		sled_plain(1);
		sled_recurse(DEPTH);
		sled_tail(1);
		sled_indirect(1);
		sled_sleep(1);
		sled_interrupted(1);
	}
	return err;
}
module_param_call(run, run, NULL, NULL, 0200);

static int call_leaf(struct kprobe *kprobe, struct pt_regs *regs)
{
	sled_leaf(1);
	return 0;
}

/* Each write to "nest" calls sled_recurse, and sled_leaf where kprobes cannot run a handler. */
static int nest(const char *text, const struct kernel_param *parameter)
{
	struct kprobe kprobe = { .addr = (void *)sled_recurse, .pre_handler = call_leaf };
	const int err = register_kprobe(&kprobe);

	if (err)
		return err;
	sled_recurse(1);
	unregister_kprobe(&kprobe);
	return 0;
}
module_param_call(nest, nest, NULL, NULL, 0200);

/* Its section comes last, and has no symbol at its end. */
void unguarded(void);

void __section(".unguarded.text") unguarded(void)
{
	barrier();
}

/* Were these static, clang would leave them only the names init_module and cleanup_module. */
int sled_init(void);
void sled_exit(void);

int __init sled_init(void)
{
	sled_plain(1);
	return fail ? -ENODEV : 0;
}

void __exit sled_exit(void)
{
	sled_leaf(1);
	barrier();
}

module_init(sled_init);
module_exit(sled_exit);

MODULE_DESCRIPTION("Functions with XRay sleds, for the tests of xtrace");
MODULE_LICENSE("GPL");
