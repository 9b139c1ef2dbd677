/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that reading a processor's files takes. Every host has every one of these. What runs or
 * patches code exists only for the host's own processor, in its native/ folder.
 */
#pragma once

#include "arch/decode.h"
#include "arch/hook.h"
#include "arch/linkage.h"
#include "arch/sled.h"
#include "arch/trap.h"

struct isa {
	const char *name;
	uint16_t machine;      /* e_machine */
	const char *gcc_flags; /* those that make sites, for advice */
	const struct decode_ops *decode;
	const struct hook_ops *hook;
	const struct sled_ops *sled;
	const struct linkage_ops *linkage;
	const struct trap_ops *trap;

	/*
	 * Whether the window can be patched under running threads: it is one instruction, and the
	 * patch stays valid code when another tracer's uprobe comes and goes.
	 */
	bool (*suits_running_code)(const struct window *window);
};

/* That of this host's kernel, and of every process that can be traced. */
extern const struct isa *const native_isa;

/* NULL if the 64-bit files of that e_machine cannot be read. */
const struct isa *isa_for_machine(uint16_t machine);
