// SPDX-License-Identifier: GPL-2.0
/*
 * Only one group of A64 changes the flow, and only a few classes elsewhere use their own address.
 * Those are decoded in full, and what is unknown in that group is refused. Any other instruction
 * goes on to the next, and does the same wherever it lies.
 */
#include <elf.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "arch/aarch64/plain.h"
#include "base/macro.h"
#include "xtrace/a64_condition.h"

#define DWARF_SP 31
#define FEATURE_GCS (1U << 2) /* GNU_PROPERTY_AARCH64_FEATURE_1_GCS, which older headers lack */
#define CONDITION_ALWAYS 14   /* and so is 15 */
#define RESULT_REGISTERS 0x3U

A64_CLASS(reserved, 0x9e000000, 0)
A64_CLASS(unallocated, 0x1a000000, 0x02000000)
A64_CLASS(branch_or_system, 0x1c000000, 0x14000000)
A64_CLASS(system, 0xff800000, 0xd5000000)
A64_CLASS(transaction, 0xffdffee0, 0xd5033060) /* tstart, ttest, tcommit */
A64_CLASS(privileged_return, 0xffdff3e0, 0xd69f03e0)
A64_CLASS(movprfx, 0xfffffc00, 0x0420bc00)
A64_CLASS(movprfx_predicated, 0xff3ee000, 0x04102000)
A64_CLASS(memory_copy_or_set, 0x3b200c00, 0x19000400)
A64_CLASS(sign_with_pc, 0xffffdbff, 0xdac183fe)		   /* paciasppc and its like */
A64_CLASS(authenticate_with_label, 0xffc0001f, 0xf380001f) /* autiasppc, autibsppc */
A64_CLASS(pacm, 0xffffffff, 0xd50324ff)		   /* makes the next instruction one of those */
A64_CLASS(vector_or_float, 0x0c000000, 0x0c000000) /* their loads and stores too */
A64_CLASS(scalable, 0x1e000000, 0x04000000)

static const struct code_rules rules = {
	.smallest_page = 4096,
	.condition_max = A64_TEST_CODES,
	.jump_size = A64_SIZE,
	.short_jump_size = A64_SIZE,
	.stack_register = DWARF_SP,
	.feature_property = GNU_PROPERTY_AARCH64_FEATURE_1_AND,
	.shadow_stack_feature = FEATURE_GCS,
	.data_symbol = "$d",
	.code_symbol = "$x",
};

static uint16_t test_of(uint32_t word)
{
	const uint32_t top = a64_field(word, 31, 1);
	const uint32_t test = a64_rd(word) | (a64_field(word, 24, 1) ? A64_TEST_NONZERO : 0);

	if (a64_is_b_cond(word))
		return (uint16_t)a64_condition(word);
	if (a64_is_cbz(word))
		return (uint16_t)(test | (top ? A64_TEST_X : A64_TEST_W));
	return (uint16_t)(test | A64_TEST_BIT |
			  (top << 5 | a64_field(word, 19, 5)) << A64_TEST_BIT_SHIFT);
}

static void read_direct_branch(uint32_t word, struct instruction *out)
{
	out->operand = OPERAND_CODE;
	if (a64_is_bl(word)) {
		out->flow = FLOW_CALL;
	} else if (a64_is_b(word) ||
		   (a64_is_b_cond(word) && a64_condition(word) >= CONDITION_ALWAYS)) {
		out->flow = FLOW_JUMP;
	} else {
		out->flow = FLOW_BRANCH;
		out->condition = 1 + test_of(word);
	}
}

static bool read_branch_or_system(uint32_t word, struct instruction *out)
{
	if (a64_is_direct_branch(word)) {
		read_direct_branch(word, out);
	} else if (a64_is_ret(word) || a64_is_ret_auth(word)) {
		out->flow = FLOW_RETURN;
	} else if (a64_is_blr(word) || a64_is_blr_auth(word)) {
		out->flow = FLOW_CALL;
	} else if (a64_is_br(word) || a64_is_br_auth(word)) {
		out->flow = FLOW_JUMP;
		out->traits |= a64_rn(word) == A64_LR ? TRAIT_LINK : 0;
	} else if (a64_is_exception(word)) {
		/* A debugger or a handler may go on after a brk. */
		out->traits |= TRAIT_PINNED | TRAIT_SYSTEM_CALL;
	} else if (a64_is_privileged_return(word)) {
		out->flow = FLOW_STOP;
	} else if (word == A64_NOP) {
		out->traits |= TRAIT_PADDING;
	} else if (a64_is_bti(word) || a64_is_pac_sp(word)) {
		out->traits |= TRAIT_LANDING | TRAIT_PINNED;
	} else if (a64_is_clrex(word)) {
		out->traits |= TRAIT_CLEAR_EXCLUSIVE;
	} else if (a64_is_transaction(word) || a64_is_pacm(word)) {
		out->traits |= TRAIT_PINNED;
	}
	return out->flow != FLOW_NEXT || a64_is_exception(word) || a64_is_system(word);
}

static void read_other(uint32_t word, struct instruction *out)
{
	if (a64_is_udf(word))
		out->flow = FLOW_STOP;
	else if (a64_is_adr(word))
		out->operand = OPERAND_ADDRESS;
	else if (a64_is_literal(word) && !a64_is_prfm_literal(word))
		out->operand = OPERAND_SLOT;
	else if (a64_is_exclusive(word))
		out->traits |= TRAIT_PINNED | (a64_is_load_exclusive(word) ? TRAIT_LOAD_EXCLUSIVE :
									     TRAIT_STORE_EXCLUSIVE);
	/* These are defined only together with the next instruction, or by their own address. */
	else if (a64_is_movprfx(word) || a64_is_movprfx_predicated(word) ||
		 a64_is_memory_copy_or_set(word) || a64_is_sign_with_pc(word) ||
		 a64_is_authenticate_with_label(word))
		out->traits |= TRAIT_PINNED;
	if ((a64_is_load_store(word) && !a64_is_literal(word) && a64_rn(word) != A64_SP) ||
	    (a64_is_scalable(word) && a64_field(word, 31, 1)))
		out->traits |= TRAIT_FAULTS;
}

static bool decode(const uint8_t *code, size_t size, uint64_t address, struct instruction *out)
{
	uint32_t word;

	if (size < A64_SIZE || address % A64_SIZE)
		return false;
	word = a64_read(code);
	if ((a64_is_reserved(word) && !a64_is_udf(word)) || a64_is_unallocated(word))
		return false;
	*out = (struct instruction){ .address = address, .length = A64_SIZE };
	if (!a64_is_branch_or_system(word))
		read_other(word, out);
	else if (!read_branch_or_system(word, out))
		return false;
	if (out->operand != OPERAND_NONE)
		out->target = a64_target(word, address);
	if (out->flow == FLOW_STOP)
		out->traits |= TRAIT_PINNED;
	if ((out->traits & TRAIT_PINNED) || !aarch64_trap_ops.fits(code, A64_SIZE))
		out->traits |= TRAIT_NO_UPROBE;
	else if (aarch64_trap_ops.kind(code, A64_SIZE) == TRAP_EMULATED)
		out->traits |= TRAIT_EMULATED;
	return true;
}

static uint64_t written_registers(const uint8_t *code, UNUSED const struct instruction *instruction)
{
	return aarch64_registers_written(a64_read(code));
}

static bool moves_stack(const uint8_t *code, const struct instruction *instruction)
{
	return written_registers(code, instruction) >> A64_SP & 1;
}

static size_t literal_size(const uint8_t *code)
{
	const uint32_t word = a64_read(code), size = a64_field(word, 30, 2);

	/* Of the integer loads, the third is ldrsw. */
	return sizeof(uint32_t) << (a64_field(word, 26, 1) ? size : size % 2);
}

static bool writes_result(const uint8_t *code)
{
	const uint32_t word = a64_read(code);

	return (aarch64_registers_written(word) & RESULT_REGISTERS) ||
	       ((a64_is_vector_or_float(word) || a64_is_scalable(word)) && !a64_rd(word));
}

const struct decode_ops aarch64_decode_ops = {
	.rules = &rules,
	.instruction = decode,
	.moves_stack = moves_stack,
	.written_registers = written_registers,
	.trace_indirect = aarch64_trace_indirect,
	.scan_far = aarch64_scan_far,
	.is_signal_return = aarch64_is_signal_return,
	.has_abort_signature = aarch64_has_abort_signature,
	.track_stack = aarch64_track_stack,
	.literal_size = literal_size,
	.writes_result = writes_result,
};
