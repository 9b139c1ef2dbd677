// SPDX-License-Identifier: GPL-2.0
#include "arch/kernel.h"

#include <stddef.h>

const char *const arch_kernel_never_return[] = {
	"__arm64_sys_exit",    "__arm64_sys_exit_group", "cpu_die",
	"cpu_die_early",       "cpu_park_loop",		 "cpu_psci_cpu_die",
	"ipi_cpu_crash_stop",  "local_cpu_stop",	 "panic_bad_stack",
	"panic_smp_self_stop", "secondary_start_kernel", NULL,
};

const char *const arch_kernel_switch_stacks[] = {
	"__cpu_suspend_enter", "call_on_irq_stack", "cpu_switch_to", "psci_suspend_finisher", NULL,
};
