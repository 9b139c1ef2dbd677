// SPDX-License-Identifier: GPL-2.0
/* A large frame is made through scratch registers, so the values of all registers are followed. */
#include "arch/aarch64/prologue.h"

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "arch/aarch64/slot.h"

#define REGISTERS 32
#define DEPTH_MAX (1 << 30)
#define CONDITION_NE 1

A64_CLASS(any_movz, 0x7f800000, 0x52800000)
A64_CLASS(any_movn, 0x7f800000, 0x12800000)
A64_CLASS(any_movk, 0x7f800000, 0x72800000)
A64_CLASS(add_or_sub_extended, 0xbfe0fc00, 0x8b206000) /* of a whole register, unshifted */
A64_CLASS(compare_sp, 0xffe0ffff, 0xeb2063ff)	       /* with Rm */
A64_CLASS(indexed_pair_store, 0x3ac00000, 0x28800000)  /* both write the base back */
A64_CLASS(indexed_store, 0x3b600400, 0x38000400)

enum value_kind {
	VALUE_UNKNOWN,
	VALUE_NUMBER,
	VALUE_STACK, /* the entry's stack pointer plus the number */
};

struct value {
	enum value_kind kind;
	uint64_t number;
};

struct machine {
	const uint8_t *code;
	struct value registers[REGISTERS]; /* the last is sp */
	size_t certain_from;		   /* a branch may skip the code before this offset */
};

static struct value plus(struct value value, uint64_t number)
{
	return (struct value){ value.kind, value.number + number };
}

static struct value move_wide(uint32_t word, struct value old)
{
	const unsigned int shift = 16 * a64_field(word, 21, 2);
	struct value value = { VALUE_NUMBER, (uint64_t)a64_imm16(word) << shift };

	if (a64_is_any_movn(word))
		value.number = ~value.number;
	if (a64_is_any_movk(word)) {
		value.kind = old.kind == VALUE_NUMBER ? VALUE_NUMBER : VALUE_UNKNOWN;
		value.number |= old.number & ~((uint64_t)UINT16_MAX << shift);
	}
	if (!a64_field(word, 31, 1))
		value.number &= UINT32_MAX;
	return value;
}

static uint64_t pair_step(uint32_t word)
{
	const unsigned int size = a64_field(word, 30, 2), vector = a64_field(word, 26, 1);
	/* Between the 32-bit and the 64-bit pair lies stgp, which counts in granules. */
	const int64_t scale = vector ? 4 << size : size == 1 ? 16 : 4 << size / 2;

	return (uint64_t)(a64_signed_field(word, 15, 7) * scale);
}

/* The value that @word gives to the register *@name, where that can be told. */
static struct value evaluate(const struct value *registers, uint32_t word, uint32_t *name)
{
	const struct value first = registers[a64_rn(word)], second = registers[a64_rm(word)];

	*name = a64_rd(word);
	if (a64_is_add_immediate(word))
		return plus(first, a64_immediate(word));
	if (a64_is_sub_immediate(word))
		return plus(first, -a64_immediate(word));
	if (a64_is_add_or_sub_extended(word) && second.kind == VALUE_NUMBER)
		return plus(first, a64_field(word, 30, 1) ? -second.number : second.number);
	if (a64_is_any_movz(word) || a64_is_any_movn(word) || a64_is_any_movk(word))
		return move_wide(word, registers[*name]);
	*name = a64_rn(word);
	if (a64_is_indexed_pair_store(word))
		return plus(first, pair_step(word));
	if (a64_is_indexed_store(word))
		return plus(first, (uint64_t)a64_signed_field(word, 12, 9));
	return (struct value){};
}

static void forget(struct machine *machine, uint32_t registers)
{
	for (int i = 0; i < REGISTERS; i++)
		if (registers >> i & 1)
			machine->registers[i].kind = VALUE_UNKNOWN;
}

static void execute(struct machine *machine, size_t at)
{
	const uint32_t word = a64_read(machine->code + at), written = aarch64_written(word);
	uint32_t name;
	const struct value value = evaluate(machine->registers, word, &name);

	forget(machine, written);
	if (at >= machine->certain_from && (written >> name & 1))
		machine->registers[name] = value;
}

/* What a loop writes is unknown after it, but the one that probes a large frame says its end. */
static void leave_loop(struct machine *machine, size_t start, size_t at)
{
	const uint32_t branch = a64_read(machine->code + at);
	const uint32_t test = a64_read(machine->code + at - A64_SIZE);

	for (size_t i = start; i < at; i += A64_SIZE)
		forget(machine, aarch64_written(a64_read(machine->code + i)));
	if (at > machine->certain_from && a64_is_compare_sp(test) && a64_is_b_cond(branch) &&
	    a64_condition(branch) == CONDITION_NE)
		machine->registers[A64_SP] = machine->registers[a64_rm(test)];
}

static int32_t depth_of(struct value value)
{
	return value.kind == VALUE_STACK && -value.number < DEPTH_MAX ? (int32_t)-value.number :
									DEPTH_UNKNOWN;
}

bool aarch64_follow_prologue(const struct hook_code *function, size_t size, struct depths *depths)
{
	struct machine machine = { .code = function->bytes, .registers[A64_SP].kind = VALUE_STACK };
	struct instruction instruction;

	for (size_t at = 0; at < size; at += A64_SIZE) {
		if (!aarch64_decode_ops.instruction(function->bytes + at, function->size - at, at,
						    &instruction))
			return false;
		if (instruction.flow == FLOW_NEXT) {
			execute(&machine, at);
			continue;
		}
		if (instruction.flow == FLOW_CALL || instruction.operand != OPERAND_CODE ||
		    !instruction.target || instruction.target > size)
			return false;
		if (instruction.target <= at)
			leave_loop(&machine, instruction.target, at);
		else if (instruction.target > machine.certain_from)
			machine.certain_from = instruction.target;
	}
	*depths = (struct depths){ depth_of(machine.registers[A64_SP]),
				   depth_of(machine.registers[A64_FP]) };
	return true;
}
