// SPDX-License-Identifier: GPL-2.0
/*
 * An island is not guarded by BTI, so "br" from it may land on whatever the original "br" or "blr"
 * could. Every other way out of a stub is a direct branch or a "ret", which need no landing pad.
 */
#include "arch/aarch64/native/relocate.h"

#define BIT_LINK (1U << 21)   /* of a branch to a register */
#define BIT_VECTOR (1U << 26) /* of a load */

#define PUSH_X0 0xf81f0fe0U /* str x0, [sp, #-16]! */
#define POP_X0 0xf84107e0U  /* ldr x0, [sp], #16 */

A64_CLASS(long_multiply, 0xff000000, 0x9b000000) /* with a 64-bit result, and maybe an addend */

bool is_call(uint32_t word)
{
	return a64_is_bl(word) || a64_is_blr(word) || a64_is_blr_auth(word);
}

/*
 * One half of an exclusive pair, which a branch between the two may keep from ever succeeding; or
 * a kind of branch that is unknown here.
 */
static bool must_stay(uint32_t word)
{
	return a64_is_exclusive(word) || (word & 0x7e000000) == 0x74000000 ||
	       (word & 0xff000000) == 0x55000000;
}

static void emit_address(struct emitter *out, uint32_t to, uint64_t address)
{
	const uint64_t pages = address / A64_ADRP_UNIT - emit_here(out) / A64_ADRP_UNIT;
	const uint64_t rest = address % A64_ADRP_UNIT;

	if (to == A64_SP)
		return;
	if (pages + (1U << 20) >= 1U << 21) {
		emit_constant(out, to, address);
		return;
	}
	emit(out,
	     OP_ADRP | (uint32_t)(pages & 3) << 29 | (uint32_t)(pages >> 2 & 0x7ffff) << 5 | to);
	if (rest)
		emit_add(out, to, to, (int64_t)rest);
}

/* A veneer ends in "ret", since a function that is only called directly has no landing pad. */
static void emit_jump(struct emitter *out, const struct displaced *insn, bool frees_x16)
{
	const uint64_t target = a64_target(insn->word, insn->address);

	if (a64_branch_reaches(emit_here(out), target) || !frees_x16 || insn->guarded) {
		emit_branch(out, A64_B, target);
		return;
	}
	emit_address(out, A64_IP0, target);
	emit(out, OP_RET | A64_IP0 << 5);
}

static void relocate_literal(struct emitter *out, const struct displaced *insn)
{
	/* The same loads through a register. A prefetch has no effect that needs keeping. */
	static const uint32_t loads[2][4] = { { 0xb9400000, 0xf9400000, 0xb9800000, A64_NOP },
					      { 0xbd400000, 0xfd400000, 0x3dc00000, 0 } };
	const bool vector = insn->word & BIT_VECTOR;
	const uint32_t load = loads[vector][insn->word >> 30], to = a64_rd(insn->word);
	const bool borrows = vector || to == A64_SP;
	const uint32_t base = borrows ? X0 : to;

	if (!load)
		out->error = -EINVAL;
	if (load == A64_NOP)
		return;
	if (borrows)
		emit(out, PUSH_X0);
	emit_address(out, base, a64_target(insn->word, insn->address));
	emit(out, load | base << 5 | to);
	if (borrows)
		emit(out, POP_X0);
}

static void relocate_call(struct emitter *out, const struct displaced *insn)
{
	const uint32_t word = insn->word;

	if (!insn->linked && insn->guarded)
		out->error = -EINVAL;
	if (!insn->linked)
		emit_address(out, A64_LR, insn->address + A64_SIZE);
	if (a64_is_bl(word)) {
		emit_jump(out, insn, true);
		return;
	}
	/* x30 cannot be both the return address and an operand. */
	if (a64_rn(word) == A64_LR || a64_rd(word) == A64_LR)
		out->error = -EINVAL;
	emit(out, word & ~BIT_LINK);
}

size_t relocate_condition(struct emitter *out, uint32_t word)
{
	if (!a64_is_conditional(word))
		out->error = -EINVAL;
	emit(out, a64_with_distance(word, 2 * A64_SIZE));
	return emit_forward(out, A64_B);
}

static void relocate_conditional(struct emitter *out, const struct displaced *insn)
{
	const size_t untaken = relocate_condition(out, insn->word);

	emit_jump(out, insn, false);
	emit_label(out, untaken);
}

void relocate_instruction(struct emitter *out, const struct displaced *insn)
{
	const uint32_t word = insn->word;

	if (is_call(word)) {
		relocate_call(out, insn);
		return;
	}
	if (a64_is_b(word)) {
		emit_jump(out, insn, insn->between_functions);
		return;
	}
	/*
	 * Erratum 835769 of the Cortex-A53: right after a load, such as the last of a hit, this can
	 * give a wrong result. Compilers keep the two apart in the same way.
	 */
	if (a64_is_long_multiply(word))
		emit(out, A64_NOP);
	if (must_stay(word))
		out->error = -EINVAL;
	else if (a64_is_conditional(word))
		relocate_conditional(out, insn);
	else if (a64_is_adr(word) || a64_is_adrp(word))
		emit_address(out, a64_rd(word), a64_target(word, insn->address));
	else if (a64_is_literal(word))
		relocate_literal(out, insn);
	else if (word != A64_NOP)
		emit(out, word);
	emit_branch(out, A64_B, insn->address + A64_SIZE);
}
