// SPDX-License-Identifier: GPL-2.0
#include "arch/kernel.h"

#include <stddef.h>

const char *const arch_kernel_never_return[] = {
	"__x64_sys_exit",
	"__x64_sys_exit_group",
	"__ia32_sys_exit",
	"__ia32_sys_exit_group",
	"hlt_play_dead",
	"native_play_dead",
	"mwait_play_dead",
	"stop_this_cpu",
	"start_secondary",
	"machine_real_restart",
	NULL,
};

const char *const arch_kernel_switch_stacks[] = {
	"__switch_to_asm",
	"do_suspend_lowlevel",
	"x86_acpi_enter_sleep_state",
	NULL,
};
