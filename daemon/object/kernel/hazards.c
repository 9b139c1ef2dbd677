// SPDX-License-Identifier: GPL-2.0
#include "object/kernel/hazards.h"

#include <stdbool.h>
#include <string.h>

#include "arch/kernel.h"
#include "object/parser/names.h"

static const char *const never_return[] = {
	"__module_put_and_kthread_exit",
	"arch_cpu_idle_dead",
	"cpu_startup_entry",
	"do_exit",
	"do_group_exit",
	"do_task_dead",
	"kthread_complete_and_exit",
	"kthread_exit",
	"make_task_dead",
	"panic",
	"usercopy_abort",
	NULL,
};

/* They come back as another task, or on a stack that was restored from an image. */
static const char *const switch_stacks[] = {
	"__switch_to", "machine_kexec", "swsusp_arch_resume", "swsusp_arch_suspend", NULL,
};

static bool is_among(const char *const *names, const char *stem, size_t length)
{
	for (; *names; names++)
		if (**names == *stem && strncmp(*names, stem, length) == 0 && !(*names)[length])
			return true;
	return false;
}

const char *hazard_of(const char *symbol)
{
	const size_t length = name_stem_length(symbol);

	if (is_among(never_return, symbol, length) ||
	    is_among(arch_kernel_never_return, symbol, length))
		return "it never returns";
	if (is_among(switch_stacks, symbol, length) ||
	    is_among(arch_kernel_switch_stacks, symbol, length))
		return "it switches stacks or tasks, which a return probe cannot follow";
	return NULL;
}
