// SPDX-License-Identifier: GPL-2.0
#include "arch/x86_64/ops.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <string.h>

#define JUMP_SIZE 5
#define WORD_SIZE 8
#define OPCODE_CALL 0xe8
#define OPCODE_INDIRECT 0xff
#define MODRM_CALL_RIP 0x15
/* The longest prologues, which save every argument register, are a quarter of this. */
#define PROLOGUE_MAX 1024
#define DEPTH_MAX (1 << 30)
#define UNKNOWN (-1)

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

struct walk {
	const struct hook_code *code;
	uint64_t address; /* of @instruction */
	uint64_t next;
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecodedInstruction instruction;
};

/* How far below the entry's stack pointer each register points, or UNKNOWN. */
struct frame {
	int64_t sp;
	int64_t fp;
};

static struct walk walk_from(const struct hook_code *code, uint64_t address)
{
	struct walk walk = { .code = code, .next = address };

	ZydisDecoderInit(&walk.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return walk;
}

static bool advance(struct walk *walk)
{
	const uint64_t offset = walk->next - walk->code->address;

	if (offset >= walk->code->size ||
	    ZYAN_FAILED(ZydisDecoderDecodeInstruction(
		    &walk->decoder, &walk->context, walk->code->bytes + offset,
		    walk->code->size - offset, &walk->instruction)))
		return false;
	walk->address = walk->next;
	walk->next += walk->instruction.length;
	return true;
}

/* Of a relative jump or call; 0 for any other instruction. */
static uint64_t branch_target(const struct walk *walk)
{
	const ZydisDecodedInstruction *instruction = &walk->instruction;

	return instruction->raw.imm[0].is_relative ? walk->next + instruction->raw.imm[0].value.u :
						     0;
}

static void set_window(const struct hook_code *code, uint64_t start, uint64_t end,
		       enum window_kind kind, struct window *window)
{
	const uint8_t size = (uint8_t)(end - start);

	*window =
		(struct window){ .address = start, .kind = kind, .code_size = size, .size = size };
	memcpy(window->bytes, code->bytes + (start - code->address), size);
}

static bool hook_next_call(const struct hook_code *code, size_t *offset, struct hook_call *call)
{
	for (size_t at = *offset; at + JUMP_SIZE <= code->size; at++) {
		const uint8_t *bytes = code->bytes + at;
		const bool through_slot = bytes[0] == OPCODE_INDIRECT && bytes[1] == MODRM_CALL_RIP;
		const size_t end = at + JUMP_SIZE + through_slot;
		int32_t distance;

		if ((bytes[0] != OPCODE_CALL && !through_slot) || end > code->size)
			continue;
		memcpy(&distance, code->bytes + end - sizeof(distance), sizeof(distance));
		*call = (struct hook_call){ code->address + at,
					    code->address + end + (uint64_t)(int64_t)distance,
					    through_slot };
		*offset = at + 1;
		return true;
	}
	return false;
}

/* glibc's two routines save the argument registers, and then load two return addresses. */
static uint64_t hook_find_routine(const struct hook_code *code, bool fentry)
{
	enum {
		SAVES_SIZE = 38
	};
	/* sub $N, %rsp */
	const uint8_t first[] = { 0x48, 0x83, 0xec, fentry ? 0x40 : 0x38 };
	/* mov %r9, 48(%rsp) comes before: mov N(%rsp), %rsi; mov 72(%rsp) or 8(%rbp), %rdi; call */
	const char *loads = fentry ? "\x48\x8b\x74\x24\x40\x48\x8b\x7c\x24\x48\xe8" :
				     "\x48\x8b\x74\x24\x38\x48\x8b\x7d\x08\xe8";
	const uint8_t *const end = code->bytes + code->size;

	if (code->size < sizeof(endbr64) + SAVES_SIZE)
		return 0;
	for (const uint8_t *at = code->bytes + sizeof(endbr64) + SAVES_SIZE;
	     (at = memmem(at, (size_t)(end - at), loads, strlen(loads))); at++) {
		const uint8_t *start = at - SAVES_SIZE;

		if (memcmp(start, first, sizeof(first)) != 0)
			continue;
		if (memcmp(start - sizeof(endbr64), endbr64, sizeof(endbr64)) == 0)
			start -= sizeof(endbr64);
		return code->address + (uint64_t)(start - code->bytes);
	}
	return 0;
}

static int hook_window(const struct hook_code *code, uint64_t address, struct window *window)
{
	struct walk walk = walk_from(code, code->address);
	const ZydisDecodedInstruction *instruction = &walk.instruction;
	bool is_call;

	do {
		if (!advance(&walk))
			return -EILSEQ;
	} while (walk.next <= address);

	/* A linker that turns a call through a slot into a direct one fills up with a prefix. */
	is_call = instruction->mnemonic == ZYDIS_MNEMONIC_CALL;
	if (address != walk.address && address != walk.address + instruction->raw.prefix_count)
		return -EILSEQ;
	if (instruction->length < JUMP_SIZE || instruction->length > JUMP_SIZE + 1 ||
	    (is_call ? !(instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE) :
		       instruction->mnemonic != ZYDIS_MNEMONIC_NOP))
		return -EILSEQ;
	set_window(code, walk.address, walk.next, is_call ? WINDOW_CALL : WINDOW_NOPS, window);
	return 0;
}

static uint64_t hook_skip_landing(const struct hook_code *function)
{
	const bool marked = function->size >= sizeof(endbr64) &&
			    memcmp(function->bytes, endbr64, sizeof(endbr64)) == 0;

	return function->address + (marked ? sizeof(endbr64) : 0);
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool writes(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
	       ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
		       name;
}

/* The depth after an instruction that writes the stack pointer. */
static int64_t deepen(int64_t depth, const ZydisDecodedInstruction *instruction,
		      const ZydisDecodedOperand *operands)
{
	const bool by_constant = is_register(&operands[0], ZYDIS_REGISTER_RSP) &&
				 operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	if (depth == UNKNOWN || instruction->operand_width != 64)
		return UNKNOWN;
	if (instruction->mnemonic == ZYDIS_MNEMONIC_PUSH)
		depth += WORD_SIZE;
	else if (instruction->mnemonic == ZYDIS_MNEMONIC_SUB && by_constant)
		depth += operands[1].imm.value.s;
	else if (instruction->mnemonic == ZYDIS_MNEMONIC_ADD && by_constant)
		depth -= operands[1].imm.value.s;
	else
		return UNKNOWN;
	return depth >= 0 && depth < DEPTH_MAX ? depth : UNKNOWN;
}

static bool apply_instruction(const struct walk *walk, bool branched, struct frame *frame)
{
	const ZydisDecodedInstruction *instruction = &walk->instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {};
	bool writes_sp = false, writes_fp = false;

	if (ZYAN_FAILED(ZydisDecoderDecodeOperands(&walk->decoder, &walk->context, instruction,
						   operands, instruction->operand_count)))
		return false;
	for (int i = 0; i < instruction->operand_count; i++) {
		writes_sp |= writes(&operands[i], ZYDIS_REGISTER_RSP);
		writes_fp |= writes(&operands[i], ZYDIS_REGISTER_RBP);
	}
	if (writes_fp)
		frame->fp = instruction->mnemonic == ZYDIS_MNEMONIC_MOV && !branched &&
					    is_register(&operands[1], ZYDIS_REGISTER_RSP) ?
				    frame->sp :
				    UNKNOWN;
	if (writes_sp)
		frame->sp = deepen(frame->sp, instruction, operands);
	return true;
}

/*
 * Follow a prologue to the hook at @end, which every way through it must reach. It may branch: a
 * loop probes a large frame, and a variadic function skips saving its vector registers.
 */
static bool follow_prologue(const struct hook_code *function, uint64_t end, struct frame *frame)
{
	struct walk walk = walk_from(function, function->address);
	uint64_t frame_built = function->address;
	bool branched = false;

	*frame = (struct frame){ .sp = 0, .fp = UNKNOWN };
	while (walk.next < end) {
		const int64_t fp = frame->fp;

		if (!advance(&walk))
			return false;
		switch (walk.instruction.meta.category) {
		case ZYDIS_CATEGORY_COND_BR:
		case ZYDIS_CATEGORY_UNCOND_BR:
			if (branch_target(&walk) <= frame_built || branch_target(&walk) > end)
				return false;
			branched = true;
			frame->sp = UNKNOWN;
			break;
		case ZYDIS_CATEGORY_CALL:
		case ZYDIS_CATEGORY_RET:
			return false;
		default:
			if (!apply_instruction(&walk, branched, frame))
				return false;
			if (frame->fp != fp)
				frame_built = walk.address;
		}
	}
	return walk.next == end;
}

/* Whether the body may come back to the prologue or into @window, other than as a new call. */
static bool is_reentered(const struct hook_code *function, const struct window *window)
{
	const uint64_t body = window->address + window->size;
	struct walk walk = walk_from(function, body);

	while (advance(&walk))
		if (branch_target(&walk) > function->address && branch_target(&walk) < body)
			return true;
	return walk.next != function->address + function->size;
}

/* The kernel emulates a push, but must single-step a call through a slot. */
static bool is_cheap_to_trap(const struct hook_code *function, uint64_t address)
{
	struct walk walk = walk_from(function, address);

	return advance(&walk) && walk.instruction.mnemonic == ZYDIS_MNEMONIC_PUSH;
}

static int hook_entry(const struct hook_code *function, const struct window *window,
		      struct site *site)
{
	const uint64_t first = hook_skip_landing(function);
	struct frame frame;

	if (window->address - function->address > PROLOGUE_MAX ||
	    !follow_prologue(function, window->address, &frame) ||
	    (frame.sp == UNKNOWN && frame.fp == UNKNOWN) || is_reentered(function, window))
		return -EILSEQ;
	*site = (struct site){
		.address = window->address,
		.trap_address = window->address,
		.role = SITE_ENTRY,
		.base = frame.sp == UNKNOWN ? SITE_BASE_FP : SITE_BASE_SP,
		.sp_offset = (int32_t)(frame.sp == UNKNOWN ? frame.fp : frame.sp),
	};
	if (site->base == SITE_BASE_SP && is_cheap_to_trap(function, first))
		site->trap_address = first;
	else
		site->trap_sp_offset = site->sp_offset;
	return 0;
}

/* Step over no-ops until @end is reached or passed. */
static bool skip_nops(struct walk *walk, uint64_t end)
{
	while (walk->next < end)
		if (!advance(walk) || walk->instruction.mnemonic != ZYDIS_MNEMONIC_NOP)
			return false;
	return true;
}

static int hook_patchable(const struct hook_code *before, const struct hook_code *function,
			  struct window *window)
{
	const uint64_t start = hook_skip_landing(function);
	struct walk lead = walk_from(before, before->address), body = walk_from(function, start);

	if (!skip_nops(&lead, before->address + before->size) ||
	    !skip_nops(&body, start + JUMP_SIZE))
		return -EILSEQ;
	set_window(function, start, body.next, WINDOW_NOPS, window);
	return 0;
}

const struct hook_ops x86_64_hook_ops = {
	.next_call = hook_next_call,
	.find_routine = hook_find_routine,
	.window = hook_window,
	.entry = hook_entry,
	.patchable = hook_patchable,
	.skip_landing = hook_skip_landing,
};
