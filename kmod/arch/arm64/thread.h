/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread of a process is to an arm64 processor. Hold its task_lock(), while it has an mm. */
#ifndef XTRACE_THREAD_H
#define XTRACE_THREAD_H

#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#include <xtrace/patch.h>

/* C libraries keep their record of a thread below its pointer. */
#define XT_THREAD_BLOCK_BELOW XTRACE_THREAD_BLOCK_BELOW

static inline bool xt_thread_is_compat(struct task_struct *task)
{
	return test_tsk_thread_flag(task, TIF_32BIT);
}

/* PR_SET_TSC came to arm64 with Linux 6.12. */
static inline bool xt_thread_lacks_counter(struct task_struct *task)
{
#ifdef TIF_TSC_SIGSEGV
	return test_tsk_thread_flag(task, TIF_TSC_SIGSEGV);
#else
	return false;
#endif
}

/* A thread sets it unseen, so for one that is running this is as of the last xt_poke_sync(). */
static inline u64 xt_thread_pointer(const struct task_struct *task)
{
	return READ_ONCE(task->thread.uw.tp_value);
}

static inline u64 xt_thread_pc(struct task_struct *task)
{
	return READ_ONCE(task_pt_regs(task)->pc);
}

/* The address that a pointer to data stands for: loads and stores ignore its top byte. */
static inline unsigned long xt_untagged(unsigned long pointer)
{
	return untagged_addr(pointer);
}

#endif
