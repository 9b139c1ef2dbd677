// SPDX-License-Identifier: GPL-2.0
/*
 * Where an indirect jump gets its target. gcc and clang make a switch of the same parts:
 *
 *	cmp	w0, #LAST
 *	b.hi	default
 *	adrp	x1, table
 *	add	x1, x1, :lo12:table
 *	ldrb	w1, [x1, w0, uxtw]	or ldrh, ldr, ldrsw
 *	adr	x2, base
 *	add	x1, x2, w1, sxtb #2	or lsl #2, or unshifted
 *	br	x1
 */
#include "arch/aarch64/encoding.h"
#include "arch/aarch64/plain.h"

#define CONDITION_HS 2
#define CONDITION_HI 8
#define EXTEND_SIGNED 4
#define COPIES_MAX 4

A64_CLASS(add_shifted, 0xffe00000, 0x8b000000) /* to the left */
A64_CLASS(add_extended, 0xffe00000, 0x8b200000)
A64_CLASS(any_mov_register, 0x7fe0ffe0, 0x2a0003e0)
A64_CLASS(indexed_load, 0x3f200c00, 0x38200800)
A64_CLASS(cmp_immediate, 0x7f80001f, 0x7100001f)
A64_CLASS(select, 0xffe00c00, 0x9a800000)

struct trail {
	const uint8_t *code;
	uint64_t address;
};

/* An instruction of a trail. If none was found its word is 0, which matches nothing here. */
struct step {
	size_t offset;
	uint32_t word;
};

/* The last instruction before @user that writes the register @name. */
static struct step writer(const struct trail *trail, struct step user, uint32_t name)
{
	for (size_t at = user.offset; at;) {
		const uint32_t word = a64_read(trail->code + (at -= A64_SIZE));

		if (aarch64_registers_written(word) >> name & 1)
			return (struct step){ at, word };
	}
	return (struct step){};
}

/* The same, looking through copies. */
static struct step origin(const struct trail *trail, struct step user, uint32_t name)
{
	struct step step = writer(trail, user, name);

	for (int i = 0; i < COPIES_MAX && a64_is_mov_register(step.word); i++)
		step = writer(trail, step, a64_rm(step.word));
	return step;
}

/* The address that @user finds in the register @name, or 0. */
static uint64_t address_in(const struct trail *trail, struct step user, uint32_t name)
{
	const struct step last = origin(trail, user, name);
	struct step page;

	if (a64_is_adr(last.word))
		return a64_target(last.word, trail->address + last.offset);
	if (!a64_is_add_immediate(last.word))
		return 0;
	page = origin(trail, last, a64_rn(last.word));
	if (!a64_is_adrp(page.word) && !a64_is_adr(page.word))
		return 0;
	return a64_target(page.word, trail->address + page.offset) + a64_immediate(last.word);
}

/* How many values a test just before @load leaves to its index, or 0. */
static uint32_t index_count(const struct trail *trail, struct step load)
{
	uint32_t index = a64_rm(load.word);

	for (size_t at = load.offset; at > A64_SIZE;) {
		const uint32_t word = a64_read(trail->code + (at -= A64_SIZE));
		const uint32_t before = a64_read(trail->code + at - A64_SIZE);

		if (a64_is_b_cond(word) && a64_is_cmp_immediate(before) &&
		    a64_rn(before) == index) {
			if (a64_condition(word) == CONDITION_HI)
				return (uint32_t)a64_immediate(before) + 1;
			if (a64_condition(word) == CONDITION_HS)
				return (uint32_t)a64_immediate(before);
		}
		if (!(aarch64_registers_written(word) >> index & 1))
			continue;
		if (!a64_is_any_mov_register(word))
			break;
		index = a64_rm(word);
	}
	return 0;
}

static struct indirect summed_by(const struct trail *trail, struct step sum)
{
	const bool extended = a64_is_add_extended(sum.word);
	struct step load = origin(trail, sum, a64_rm(sum.word));
	struct indirect found = { .form = INDIRECT_OFFSET,
				  .base = address_in(trail, sum, a64_rn(sum.word)),
				  .shift = (uint8_t)a64_field(sum.word, 10, extended ? 3 : 6) };
	uint32_t opcode;

	if (!found.base && !extended && !found.shift) {
		found.base = address_in(trail, sum, a64_rm(sum.word));
		load = found.base ? origin(trail, sum, a64_rn(sum.word)) : load;
	}
	opcode = a64_field(load.word, 22, 2);
	if (!a64_is_indexed_load(load.word) || !opcode)
		return found.base ? found : (struct indirect){ .form = INDIRECT_OTHER };
	found.entry_size = (uint8_t)(1 << a64_field(load.word, 30, 2));
	found.is_signed = opcode > 1 || (extended && (a64_field(sum.word, 13, 3) & EXTEND_SIGNED));
	found.table = address_in(trail, load, a64_rn(load.word));
	found.count = index_count(trail, load);
	return found;
}

struct indirect aarch64_trace_indirect(const uint8_t *code, const struct instruction *first,
				       const struct instruction *jump)
{
	const struct trail trail = { code, first->address };
	const size_t offset = jump->address - first->address;
	const struct step last = { offset, a64_read(code + offset) };
	const struct step setter = origin(&trail, last, a64_rn(last.word));

	if (!setter.word || a64_is_select(setter.word))
		return (struct indirect){ .form = INDIRECT_UNSEEN };
	if (a64_is_add_shifted(setter.word) || a64_is_add_extended(setter.word))
		return summed_by(&trail, setter);
	if (a64_is_load_store(setter.word) || address_in(&trail, last, a64_rn(last.word)))
		return (struct indirect){ .form = INDIRECT_POINTER };
	return (struct indirect){ .form = INDIRECT_OTHER };
}
