/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The return hooks that the current task has pending, the newest first. A kretprobe's are rethooks
 * where the processor has those, and otherwise a list of its own.
 */
#ifndef XTRACE_KRETPROBE_H
#define XTRACE_KRETPROBE_H

#include <linux/kprobes.h>
#include <linux/rethook.h>
#include <linux/sched.h>

#if defined(CONFIG_RETHOOK)

static __always_inline struct llist_node *xt_newest_hook(void)
{
	return current->rethooks.first;
}

static __always_inline unsigned long xt_hook_frame(const struct llist_node *hook)
{
	return container_of(hook, struct rethook_node, llist)->frame;
}

#elif defined(CONFIG_KRETPROBES)

static __always_inline struct llist_node *xt_newest_hook(void)
{
	return current->kretprobe_instances.first;
}

static __always_inline unsigned long xt_hook_frame(const struct llist_node *hook)
{
	return (unsigned long)container_of(hook, struct kretprobe_instance, llist)->fp;
}

#else

static __always_inline struct llist_node *xt_newest_hook(void)
{
	return NULL;
}

static __always_inline unsigned long xt_hook_frame(const struct llist_node *hook)
{
	return 0;
}

#endif

#endif
