// SPDX-License-Identifier: GPL-2.0
/*
 * An island is not guarded by BTI, so "br" from it may land on whatever the original "br" or "blr"
 * could. Every other way out of a stub is a direct branch or a "ret", which need no landing pad.
 */
#include "arch/aarch64/native/relocate.h"

#define REGISTER_MASK 0x1fU
#define BIT_LINK (1U << 21)   /* of a branch to a register */
#define BIT_VECTOR (1U << 26) /* of a load */
#define BIT_PAGE (1U << 31)   /* adrp rather than adr */
#define ADRP_SHIFT 12	      /* whatever the size of the kernel's pages */

#define PUSH_X0 0xf81f0fe0U /* str x0, [sp, #-16]! */
#define POP_X0 0xf84107e0U  /* ldr x0, [sp], #16 */

/* A field of @bits from bit @low on, with its sign. */
static uint64_t field(uint32_t word, unsigned int low, unsigned int bits)
{
	return (uint64_t)((int64_t)((uint64_t)word << (64 - low - bits)) >> (64 - bits));
}

bool is_direct_branch(uint32_t word)
{
	return (word & 0x7c000000) == OP_B;
}

static bool is_register_branch(uint32_t word)
{
	return (word & 0xfe000000) == 0xd6000000;
}

bool is_call(uint32_t word)
{
	return (word & ~BRANCH_FIELD) == OP_BL || (word & 0xfeff0000) == 0xd63f0000;
}

/* The width of the distance in a conditional branch, or 0 for any other instruction. */
static unsigned int conditional_bits(uint32_t word)
{
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == OP_CBZ_W)
		return 19;
	return (word & 0x7e000000) == 0x36000000 ? 14 : 0;
}

/*
 * One half of an exclusive pair, which a branch between the two may keep from ever succeeding; or
 * a kind of branch that is unknown here.
 */
static bool must_stay(uint32_t word)
{
	return (word & 0x3fa00000) == 0x08000000 || (word & 0xbfa00000) == 0x88200000 ||
	       (word & 0x7e000000) == 0x74000000 || (word & 0xff000000) == 0x55000000;
}

static void emit_address(struct emitter *out, uint32_t to, uint64_t address)
{
	const uint64_t pages = (address >> ADRP_SHIFT) - (emit_here(out) >> ADRP_SHIFT);
	const uint64_t rest = address % (1U << ADRP_SHIFT);

	if (to == XZR)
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
static void emit_jump(struct emitter *out, uint64_t target, bool may_veneer)
{
	if (branch_reaches(emit_here(out), target) || !may_veneer) {
		emit_branch(out, OP_B, target);
		return;
	}
	emit_address(out, X16, target);
	emit(out, OP_RET | X16 << 5);
}

static void relocate_address(struct emitter *out, const struct displaced *insn)
{
	const uint64_t distance = field(insn->word, 5, 19) << 2 | (insn->word >> 29 & 3);

	emit_address(out, insn->word & REGISTER_MASK,
		     insn->word & BIT_PAGE ?
			     ((insn->address >> ADRP_SHIFT) + distance) << ADRP_SHIFT :
			     insn->address + distance);
}

static void relocate_literal(struct emitter *out, const struct displaced *insn)
{
	/* The same loads through a register. A prefetch has no effect that needs keeping. */
	static const uint32_t loads[2][4] = { { 0xb9400000, 0xf9400000, 0xb9800000, OP_NOP },
					      { 0xbd400000, 0xfd400000, 0x3dc00000, 0 } };
	const bool vector = insn->word & BIT_VECTOR;
	const uint32_t load = loads[vector][insn->word >> 30], to = insn->word & REGISTER_MASK;
	const bool borrows = vector || to == XZR;
	const uint32_t base = borrows ? X0 : to;

	if (!load)
		out->error = -EINVAL;
	if (load == OP_NOP)
		return;
	if (borrows)
		emit(out, PUSH_X0);
	emit_address(out, base, insn->address + field(insn->word, 5, 19) * WORD);
	emit(out, load | base << 5 | to);
	if (borrows)
		emit(out, POP_X0);
}

static void relocate_call(struct emitter *out, const struct displaced *insn)
{
	const uint32_t word = insn->word;

	if (!insn->linked)
		emit_address(out, X30, insn->address + WORD);
	if (is_direct_branch(word)) {
		emit_jump(out, insn->address + field(word, 0, 26) * WORD, true);
		return;
	}
	/* x30 cannot be both the return address and an operand. */
	if ((word >> 5 & REGISTER_MASK) == X30 || (word & REGISTER_MASK) == X30)
		out->error = -EINVAL;
	emit(out, word & ~BIT_LINK);
}

size_t relocate_condition(struct emitter *out, uint32_t word)
{
	const uint32_t mask = ((1U << conditional_bits(word)) - 1) << 5;

	if (!mask)
		out->error = -EINVAL;
	emit(out, (word & ~mask) | 2U << 5);
	return emit_forward(out, OP_B);
}

static void relocate_conditional(struct emitter *out, const struct displaced *insn)
{
	const size_t untaken = relocate_condition(out, insn->word);

	emit_jump(out, insn->address + field(insn->word, 5, conditional_bits(insn->word)) * WORD,
		  false);
	emit_label(out, untaken);
}

void relocate_instruction(struct emitter *out, const struct displaced *insn)
{
	const uint32_t word = insn->word;

	if (is_call(word)) {
		relocate_call(out, insn);
		return;
	}
	if (is_direct_branch(word)) {
		emit_jump(out, insn->address + field(word, 0, 26) * WORD, insn->between_functions);
		return;
	}
	if (must_stay(word))
		out->error = -EINVAL;
	else if (conditional_bits(word))
		relocate_conditional(out, insn);
	else if ((word & 0x1f000000) == 0x10000000)
		relocate_address(out, insn);
	else if ((word & 0x3b000000) == 0x18000000)
		relocate_literal(out, insn);
	else if (word != OP_NOP)
		emit(out, word);
	if (!is_register_branch(word))
		emit_branch(out, OP_B, insn->address + WORD);
}
