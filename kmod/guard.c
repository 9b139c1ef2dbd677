// SPDX-License-Identifier: GPL-2.0
#include <linux/rcupdate.h>

#include "guard.h"

DEFINE_PER_CPU(u8, xt_guards);

void xt_handlers_sync(void)
{
	synchronize_rcu();
#ifdef CONFIG_TASKS_RUDE_RCU
	synchronize_rcu_tasks_rude();
#endif
}
