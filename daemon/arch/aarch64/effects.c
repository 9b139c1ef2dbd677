// SPDX-License-Identifier: GPL-2.0
/* What instructions do to the general registers and the stack. In doubt, a register is written. */
#include "arch/aarch64/encoding.h"
#include "arch/aarch64/plain.h"

/* A stack pointer that is further from the entry's is not followed. */
#define DEPTH_MAX (1 << 28)
#define TAG_GRANULE 16
#define LS64_REGISTERS 0xffU

A64_CLASS(immediate_group, 0x1c000000, 0x10000000)
A64_CLASS(register_group, 0x0e000000, 0x0a000000)
A64_CLASS(system_group, 0x1c000000, 0x14000000)
A64_CLASS(float_group, 0x0e000000, 0x0e000000)

A64_CLASS(arithmetic_immediate, 0x3f000000, 0x11000000) /* it sets no flags; addg too */
A64_CLASS(min_or_max, 0x1fc00000, 0x11c00000)
A64_CLASS(logical_immediate, 0x1f800000, 0x12000000)
A64_CLASS(ands_immediate, 0x7f800000, 0x72000000)
A64_CLASS(arithmetic_extended, 0x3fe00000, 0x0b200000)
A64_CLASS(irg, 0xffe0fc00, 0x9ac01000)
A64_CLASS(conditional_compare, 0x1fe00000, 0x1a400000)
A64_CLASS(system_read, 0xffa00000, 0xd5200000)
A64_CLASS(link_hint, 0xffffff1f, 0xd503231f)
A64_CLASS(xpaclri, 0xffffffff, 0xd50320ff)
A64_CLASS(hint_1716, 0xffffff3f, 0xd503211f)
A64_CLASS(float_conversion, 0x5f20fc00, 0x1e200000)
A64_CLASS(fixed_conversion, 0x5f200000, 0x1e000000)
A64_CLASS(lane_to_register, 0xbfe0ec00, 0x0e002c00)
A64_CLASS(add_vector_length, 0xffa0f000, 0x04205000)

A64_CLASS(pair, 0x3a000000, 0x28000000)
A64_CLASS(single, 0x3a000000, 0x38000000)
A64_CLASS(single_indexed, 0x3b200400, 0x38000400)
A64_CLASS(atomic, 0x3f200c00, 0x38200000)
A64_CLASS(load_64_bytes, 0xfffffc00, 0xf83fd000)
A64_CLASS(authenticated_load, 0xff200400, 0xf8200400)
A64_CLASS(ordered_group, 0x3f000000, 0x08000000)
A64_CLASS(structures, 0xbe000000, 0x0c000000)
A64_CLASS(tags, 0xff200000, 0xd9200000)
A64_CLASS(ordered_unscaled, 0x3f200c00, 0x19000000)

static uint32_t or_sp(uint32_t name)
{
	return 1U << name;
}

static uint32_t or_zero(uint32_t name)
{
	return name < A64_SP ? 1U << name : 0;
}

static uint32_t written_by_single(uint32_t word)
{
	const uint32_t opcode = a64_field(word, 22, 2);
	const bool is_prefetch = a64_field(word, 30, 2) == 3 && opcode == 2;
	const uint32_t loaded = or_zero(a64_rd(word));

	if (a64_is_load_64_bytes(word))
		return LS64_REGISTERS << a64_rd(word) & ~or_sp(A64_SP);
	if (a64_is_atomic(word))
		return loaded;
	if (a64_is_authenticated_load(word))
		return loaded | (a64_field(word, 11, 1) ? or_sp(a64_rn(word)) : 0);
	return (opcode && !is_prefetch && !a64_field(word, 26, 1) ? loaded : 0) |
	       (a64_is_single_indexed(word) ? or_sp(a64_rn(word)) : 0);
}

static uint32_t written_by_ordered(uint32_t word)
{
	const bool loads = a64_field(word, 22, 1), second = a64_field(word, 21, 1);

	if (a64_is_exclusive(word) && loads)
		return or_zero(a64_rd(word)) | (second ? or_zero(a64_rt2(word)) : 0);
	if (a64_is_exclusive(word) || second) /* a status, or what cas or casp found */
		return or_zero(a64_rm(word)) | (!a64_is_exclusive(word) && !a64_field(word, 23, 1) ?
							or_zero(a64_rm(word) + 1) :
							0);
	return loads ? or_zero(a64_rd(word)) : 0;
}

static uint32_t written_by_access(uint32_t word)
{
	const uint32_t first = or_zero(a64_rd(word)), base = or_sp(a64_rn(word));
	const bool vector = a64_field(word, 26, 1);

	if (a64_is_literal(word))
		return vector || a64_is_prfm_literal(word) ? 0 : first;
	if (a64_is_single(word))
		return written_by_single(word);
	if (a64_is_pair(word))
		return (a64_field(word, 22, 1) && !vector ? first | or_zero(a64_rt2(word)) : 0) |
		       (a64_field(word, 23, 1) ? base : 0);
	if (a64_is_ordered_group(word))
		return written_by_ordered(word);
	if (a64_is_structures(word))
		return a64_field(word, 23, 1) ? base : 0;
	if (a64_is_tags(word))
		return !a64_field(word, 10, 2) ? first : a64_field(word, 10, 1) ? base : 0;
	if (a64_is_ordered_unscaled(word))
		return a64_field(word, 22, 2) ? first : 0;
	return first | base | or_zero(a64_rm(word));
}

static uint32_t written_by_system(uint32_t word)
{
	if (a64_is_bl(word) || a64_is_blr(word) || a64_is_blr_auth(word) ||
	    a64_is_link_hint(word) || a64_is_xpaclri(word))
		return or_zero(A64_LR);
	if (a64_is_hint_1716(word))
		return or_zero(A64_IP1);
	if (a64_is_svc(word))
		return or_zero(0);
	return a64_is_system_read(word) ? or_zero(a64_rd(word)) : 0;
}

static bool float_writes_register(uint32_t word)
{
	/* Opcodes 2 and 3 convert from an integer, and 7 moves from one. */
	const uint32_t opcode = a64_field(word, 16, 3);

	return a64_is_lane_to_register(word) ||
	       ((a64_is_float_conversion(word) || a64_is_fixed_conversion(word)) && opcode != 2 &&
		opcode != 3 && opcode != 7);
}

uint32_t aarch64_registers_written(uint32_t word)
{
	const uint32_t name = a64_rd(word);

	if (a64_is_load_store(word))
		return written_by_access(word);
	if (a64_is_system_group(word))
		return written_by_system(word);
	if (a64_is_float_group(word))
		return float_writes_register(word) ? or_zero(name) : 0;
	if (a64_is_immediate_group(word))
		return (a64_is_arithmetic_immediate(word) && !a64_is_min_or_max(word)) ||
				       (a64_is_logical_immediate(word) &&
					!a64_is_ands_immediate(word)) ?
			       or_sp(name) :
			       or_zero(name);
	if (a64_is_register_group(word) && a64_is_conditional_compare(word))
		return 0;
	return a64_is_arithmetic_extended(word) || a64_is_irg(word) ||
			       a64_is_add_vector_length(word) ?
		       or_sp(name) :
		       or_zero(name);
}

/* Whether @word gives the register @name the value of Rn plus a constant. */
static bool adds_constant(uint32_t word, uint32_t name, int64_t *constant)
{
	const uint32_t size = a64_field(word, 30, 2);

	if (a64_is_add_immediate(word) || a64_is_sub_immediate(word)) {
		*constant = (int64_t)a64_immediate(word) * (a64_is_add_immediate(word) ? 1 : -1);
		return true;
	}
	if (name != A64_SP) /* a load may be what writes it */
		return false;
	if (a64_is_single_indexed(word))
		*constant = a64_signed_field(word, 12, 9);
	else if (!a64_is_pair(word))
		return false;
	else if (a64_field(word, 26, 1))
		*constant = a64_signed_field(word, 15, 7) * (4 << size);
	else if (size == 1 && !a64_field(word, 22, 1)) /* stgp */
		*constant = a64_signed_field(word, 15, 7) * TAG_GRANULE;
	else
		*constant = a64_signed_field(word, 15, 7) * (4 << size / 2);
	return true;
}

static int32_t new_depth(uint32_t word, uint32_t name, const struct stack_depths *before)
{
	const int64_t from = a64_rn(word) == A64_SP ? before->sp :
			     a64_rn(word) == A64_FP ? before->fp :
						      STACK_UNKNOWN;
	int64_t constant;

	if (from == STACK_UNKNOWN || !adds_constant(word, name, &constant) ||
	    from - constant > DEPTH_MAX || from - constant < -DEPTH_MAX)
		return STACK_UNKNOWN;
	return (int32_t)(from - constant);
}

void aarch64_track_stack(const uint8_t *code, struct stack_depths *depths)
{
	const uint32_t word = a64_read(code), written = aarch64_registers_written(word);
	const struct stack_depths before = *depths;

	if (written >> A64_SP & 1)
		depths->sp = new_depth(word, A64_SP, &before);
	if (written >> A64_FP & 1)
		depths->fp = new_depth(word, A64_FP, &before);
}
