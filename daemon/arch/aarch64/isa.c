// SPDX-License-Identifier: GPL-2.0
#include <elf.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"

/*
 * A core that runs an instruction while another core replaces it is only sure to run the old one
 * or the new one if both are in a short list (Arm ARM, "Concurrent modification and execution of
 * instructions"). Ours is b or bl, which are on it, as is nop. Conditional branches, ret and blr
 * are not.
 */
static bool suits_running_code(const struct window *window)
{
	const uint32_t word = a64_read(window->bytes);

	return window->code_size == A64_SIZE && !window->hop && !window->lent &&
	       (a64_is_b(word) || a64_is_bl(word) || word == A64_NOP);
}

const struct isa aarch64_isa = {
	.name = "AArch64",
	.machine = EM_AARCH64,
	.gcc_flags = "-fpatchable-function-entry=1, or -pg",
	.decode = &aarch64_decode_ops,
	.hook = &aarch64_hook_ops,
	.sled = &aarch64_sled_ops,
	.linkage = &aarch64_linkage_ops,
	.trap = &aarch64_trap_ops,
	.suits_running_code = suits_running_code,
};
