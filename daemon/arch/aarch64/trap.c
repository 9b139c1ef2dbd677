// SPDX-License-Identifier: GPL-2.0
/* What the kernel does with the instruction under a uprobe: arch/arm64/kernel/probes. */
#include <string.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "base/macro.h"

#define UPROBE_BREAKPOINT (A64_BRK | 5 << 5)

A64_CLASS(branch_or_system, 0x1c000000, 0x14000000)
A64_CLASS(system, 0xffc00000, 0xd5000000)
A64_CLASS(consistent_branch, 0xff000010, 0x54000010) /* bc.cond */
A64_CLASS(state_write, 0xfff8f01f, 0xd500401f)	     /* msr of an immediate */
A64_CLASS(system_write, 0xfff00000, 0xd5100000)
A64_CLASS(daif_read, 0xffffffe0, 0xd53b4220)
A64_CLASS(exclusive_group, 0x3f800000, 0x08000000) /* casp too */
A64_CLASS(memory_copy_or_set, 0x3b200c00, 0x19000400)
A64_CLASS(pac_1716, 0xffffffbf, 0xd503211f)
A64_CLASS(pac_link, 0xffffff9f, 0xd503231f) /* with zero or sp, and either key */
A64_CLASS(xpaclri, 0xffffffff, 0xd50320ff)

/* Some kernels do not know bc.cond for a branch, and step it in the wrong place. */
static bool is_simulated(uint32_t word)
{
	return (a64_is_direct_branch(word) && !a64_is_consistent_branch(word)) || a64_is_br(word) ||
	       a64_is_blr(word) || a64_is_ret(word) || a64_is_adr(word) || a64_is_adrp(word);
}

/* The hints that authenticate are not among these, since they can fault. */
static bool is_steppable_hint(uint32_t word)
{
	return word == A64_NOP || a64_is_bti(word) || a64_is_pac_link(word) ||
	       a64_is_pac_1716(word) || a64_is_xpaclri(word);
}

/*
 * This is stricter than the kernel where that would do harm. It steps a literal load of a vector
 * register, which then reads from beside the copy; any branch that it does not know; and in Linux
 * 6.1, one of the three instructions of a memory copy, which must run in a row.
 */
static bool is_steppable(uint32_t word)
{
	if (a64_is_hint(word))
		return is_steppable_hint(word);
	if (a64_is_branch_or_system(word))
		return a64_is_system(word) && !a64_is_state_write(word) &&
		       !a64_is_system_write(word) && !a64_is_daif_read(word);
	return !a64_is_literal(word) && !a64_is_exclusive_group(word) &&
	       !a64_is_memory_copy_or_set(word) && !a64_is_udf(word);
}

/*
 * A trap clears the exclusive monitor, so the store would fail for ever, and the kernel does not
 * check a uprobe for that. The parser puts no site in such a sequence; this looks at what it can.
 */
static bool leads_to_exclusive_store(const uint8_t *code, size_t size)
{
	for (size_t at = 0; at + A64_SIZE <= size; at += A64_SIZE) {
		const uint32_t word = a64_read(code + at);

		if (a64_is_exclusive(word))
			return !a64_is_load_exclusive(word);
		if (a64_is_branch_or_system(word) && !a64_is_conditional(word) &&
		    !a64_is_system(word))
			break;
	}
	return false;
}

static bool trap_fits(const uint8_t *code, size_t size)
{
	return size >= A64_SIZE && (is_simulated(a64_read(code)) || is_steppable(a64_read(code))) &&
	       !leads_to_exclusive_store(code, size);
}

static bool trap_code_is_original(const uint8_t *memory, const uint8_t *file, size_t size)
{
	uint8_t breakpoint[A64_SIZE];

	a64_write(breakpoint, UPROBE_BREAKPOINT);
	for (size_t at = 0; at < size; at += A64_SIZE) {
		const size_t length = MIN(size - at, sizeof(breakpoint));

		if (memcmp(memory + at, file + at, length) != 0 &&
		    memcmp(memory + at, breakpoint, length) != 0)
			return false;
	}
	return true;
}

static enum trap_kind trap_kind(const uint8_t *code, size_t size)
{
	if (size < A64_SIZE)
		return TRAP_STEPPED;
	if (a64_read(code) == A64_NOP)
		return TRAP_LONG_NOP;
	return is_simulated(a64_read(code)) ? TRAP_EMULATED : TRAP_STEPPED;
}

const struct trap_ops aarch64_trap_ops = {
	.size = A64_SIZE,
	.fits = trap_fits,
	.code_is_original = trap_code_is_original,
	.kind = trap_kind,
};
