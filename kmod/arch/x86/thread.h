/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread of a process is to an x86 processor. Hold its task_lock(), while it has an mm. */
#ifndef XTRACE_THREAD_H
#define XTRACE_THREAD_H

#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#define XT_THREAD_BLOCK_BELOW 0

static inline bool xt_thread_is_compat(struct task_struct *task)
{
	return test_tsk_thread_flag(task, TIF_ADDR32);
}

/* Strict seccomp sets this flag too. */
static inline bool xt_thread_lacks_counter(struct task_struct *task)
{
	return test_tsk_thread_flag(task, TIF_NOTSC);
}

static inline u64 xt_thread_pointer(const struct task_struct *task)
{
	return READ_ONCE(task->thread.fsbase);
}

static inline u64 xt_thread_pc(struct task_struct *task)
{
	return READ_ONCE(task_pt_regs(task)->ip);
}

/* The address that a pointer to data stands for. */
static inline unsigned long xt_untagged(unsigned long pointer)
{
	return pointer;
}

#endif
