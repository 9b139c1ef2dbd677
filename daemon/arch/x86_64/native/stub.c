// SPDX-License-Identifier: GPL-2.0
#include "arch/stub.h"

#include "arch/x86_64/native/relocate.h"
#include "arch/x86_64/ops.h"
#include "arch/x86_64/window.h"
#include "base/macro.h"

#define RED_ZONE 128
#define OPCODE_BREAKPOINT 0xcc
#define JRCXZ 0xe3
#define JNE (OPCODE_SHORT_JCC | 5)
#define STUB_ALIGNMENT 16
#define MODRM_SHOWS_JUMP 0x00 /* (%rax) */
#define MODRM_HIDES_JUMP 0x84 /* an operand of five more bytes */

/* Short of 2 GB, so that stubs above a non-PIE program stay clear of sanitizers' shadow memory. */
const uint64_t stub_reach = 0x70000000;

/* An operand can refer to any part of it, and has no veneer. */
const uint64_t stub_surroundings = UINT64_MAX;

const size_t toggle_size = 1;

const struct window stub_sample[SAMPLE_WINDOWS] = {
	{ .address = 0,
	  .code_size = SHORT_JUMP_SIZE,
	  .size = 11,
	  .bytes = { OPCODE_SHORT_JUMP, 9 } },
	{ .address = 11, .code_size = 1, .size = 11, .bytes = { OPCODE_RETURN } },
};

bool toggle_survives_copy(void)
{
	return true;
}

bool stub_may_swap_running(const uint8_t *original UNUSED)
{
	return true;
}

bool stub_is_breakpoint(const uint8_t *code)
{
	return code[0] == OPCODE_BREAKPOINT;
}

size_t stub_room(const struct stub_plan *plan UNUSED)
{
	return STUB_MAX + STUB_GAP_MAX;
}

bool stub_can_unhook(const struct window *window)
{
	return x86_64_isa.suits_running_code(window) && window->kind != WINDOW_CALL &&
	       window->bytes[0] != OPCODE_JUMP;
}

uint64_t stub_place_landing(const struct window *window, uint64_t bias, uint64_t from)
{
	uint16_t shared;

	if (!is_long_nop(window))
		return 0;
	memcpy(&shared, window->bytes + 1, sizeof(shared));
	return from + (uint16_t)(window->address + bias + JUMP_SIZE + shared - from);
}

uint64_t stub_place(const struct window *window, uint64_t bias, uint64_t from)
{
	if (!shares_second_byte(window))
		return ALIGN_UP(from, STUB_ALIGNMENT);
	return from + (uint8_t)(window->address + bias + JUMP_SIZE + window->bytes[1] - from);
}

/* The ABI leaves the flags and the red zone dead wherever a compiler makes a site. */
static bool must_keep_state(const struct stub_plan *plan, const struct site *site)
{
	return plan->window->kind == WINDOW_PLAIN || site->condition != SITE_ALWAYS ||
	       site->role == SITE_LOOP;
}

static enum routine choose_routine(uint32_t request, bool keep)
{
	switch (request & (HIT_COUNT | HIT_UNCOUNT | HIT_EVENT)) {
	case HIT_COUNT | HIT_EVENT:
		return keep ? ROUTINE_ENTRY_KEEPING_FLAGS : ROUTINE_ENTRY;
	case HIT_EVENT:
		return keep ? ROUTINE_EVENT_KEEPING_FLAGS : ROUTINE_EVENT;
	case HIT_COUNT:
		return keep ? ROUTINE_COUNT_KEEPING_FLAGS : ROUTINE_ANY;
	default:
		return ROUTINE_ANY;
	}
}

static void emit_request(struct emitter *out, const struct stub_plan *plan, uint32_t request,
			 bool keep)
{
	const struct runtime_head *head = (const struct runtime_head *)runtime_code;
	const enum routine routine = choose_routine(request, keep);

	EMIT(out, 0xbf); /* mov $N, %edi */
	emit_u32(out, routine == ROUTINE_ANY ? request : request % HIT_COUNT);
	emit_branch(out, OPCODE_CALL, plan->runtime + head->routines[routine]);
}

/* Put the entry's stack pointer in %rsi. */
static void emit_entry_sp(struct emitter *out, const struct site *site, int32_t below)
{
	if (site->base == SITE_BASE_FP) {
		EMIT(out, 0x48, 0x8d, 0xb5); /* lea N(%rbp), %rsi */
		emit_u32(out, (uint32_t)site->sp_offset);
	} else {
		EMIT(out, 0x48, 0x8d, 0xb4, 0x24); /* lea N(%rsp), %rsi */
		emit_u32(out, (uint32_t)site->sp_offset + (uint32_t)below);
	}
}

/*
 * Replace the stack pointer in %rsi with the return address, or with 0 at the start of a page. A
 * fiber's first function can be entered there by a jump, with nothing mapped above it, while a call
 * that keeps the ABI's alignment never is. No flag changes here.
 */
static void emit_return_address(struct emitter *out)
{
	size_t at_page;

	EMIT(out, 0x51);			 /* push %rcx */
	EMIT(out, 0x8d, 0x0c, 0xf5, 0, 0, 0, 0); /* lea (,%rsi,8), %ecx */
	EMIT(out, 0x8d, 0x0c, 0x09);		 /* lea (%rcx,%rcx), %ecx */
	EMIT(out, 0x0f, 0xb7, 0xc9);		 /* movzwl %cx, %ecx */
	at_page = emit_forward(out, JRCXZ);
	EMIT(out, 0x48, 0x8b, 0x0e); /* mov (%rsi), %rcx */
	emit_label(out, at_page);
	EMIT(out, 0x48, 0x89, 0xce); /* mov %rcx, %rsi */
	EMIT(out, 0x59);	     /* pop %rcx */
}

/* Send the registers that have a bit in @values, with %rsi and %rdi saved. No flag changes here. */
static void emit_values(struct emitter *out, const struct stub_plan *plan,
			const struct stub_hit *hit, unsigned int values)
{
	static const struct {
		uint8_t size, code[4];
	} pushes[STUB_RESULT + 1] = {
		{ 4, { 0xff, 0x74, 0x24, 8 } },	 /* the saved %rdi */
		{ 4, { 0xff, 0x74, 0x24, 16 } }, /* the saved %rsi */
		{ 1, { 0x52 } },		 /* %rdx */
		{ 3, { 0xff, 0x34, 0x24 } },	 /* the saved %rcx */
		{ 2, { 0x41, 0x50 } },		 /* %r8 */
		{ 2, { 0x41, 0x51 } },		 /* %r9 */
		{ 1, { 0x50 } },		 /* %rax */
	};
	const bool keep = must_keep_state(plan, hit->site);

	if (!values)
		return;
	EMIT(out, 0x51); /* push %rcx */
	for (uint32_t i = 0; i < ARRAY_SIZE(pushes); i++) {
		size_t narrow;

		if (!(values & 1U << i))
			continue;
		emit_bytes(out, pushes[i].code, pushes[i].size);
		EMIT(out, 0x8b, 0x4c, 0x24, 4); /* mov 4(%rsp), %ecx */
		narrow = emit_forward(out, JRCXZ);
		EMIT(out, 0x89, 0xce); /* mov %ecx, %esi */
		emit_request(out, plan, stub_data_request(hit, STUB_CODE_VALUE_HIGH), keep);
		emit_label(out, narrow);
		EMIT(out, 0xc7, 0x44, 0x24, 4); /* movl $N, 4(%rsp) */
		emit_u32(out, i);
		EMIT(out, 0x5e); /* pop %rsi */
		emit_request(out, plan, stub_data_request(hit, STUB_CODE_VALUE), keep);
	}
	EMIT(out, 0x59); /* pop %rcx */
}

static void emit_call_routine(struct emitter *out, const struct stub_plan *plan,
			      const struct stub_hit *hit)
{
	const bool keep = must_keep_state(plan, hit->site);
	/* How far %rsp has moved from where it was at the site. */
	const int32_t below = 16 + (keep ? RED_ZONE : 0) + (plan->window->kind == WINDOW_CALL) * 8;

	if (keep)
		EMIT(out, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp */
	EMIT(out, 0x56, 0x57);				 /* push %rsi; push %rdi */
	if (hit->caller) {
		emit_entry_sp(out, hit->site, below);
		emit_return_address(out);
		emit_request(out, plan, stub_data_request(hit, STUB_CODE_CALLER), keep);
	}
	emit_values(out, plan, hit, hit->result ? 1U << STUB_RESULT : 0);
	emit_entry_sp(out, hit->site, below);
	emit_request(out, plan, hit->request, keep);
	emit_values(out, plan, hit, hit->arguments);
	EMIT(out, 0x5f, 0x5e); /* pop %rdi; pop %rsi */
	if (keep)
		EMIT(out, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0); /* lea 128(%rsp), %rsp */
}

/* A count made in the stub itself, whose slow path comes after the window's code. */
struct inline_count {
	const struct stub_hit *hit;
	size_t misses[2];
	size_t resume;
};

static void emit_inline_count(struct emitter *out, const struct stub_plan *plan,
			      struct inline_count *count)
{
	const uint32_t counter = count->hit->request % HIT_COUNT >> RUNTIME_CODE_BITS;

	EMIT(out, 0x50, 0x51);			 /* push %rax; push %rcx */
	EMIT(out, 0x64, 0x0f, 0xb7, 0x04, 0x25); /* movzwl %fs:N, %eax */
	emit_u32(out, (uint32_t)plan->settings.key_offset);
	EMIT(out, 0x48, 0xb9); /* movabs $N, %rcx */
	emit_bytes(out, &plan->settings.anchor, sizeof(plan->settings.anchor));
	EMIT(out, 0x48, 0x8b, 0x0c, 0xc1); /* mov (%rcx,%rax,8), %rcx */
	count->misses[0] = emit_forward(out, JRCXZ);
	EMIT(out, 0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0); /* mov %fs:0, %rax */
	EMIT(out, 0x48, 0x39, 0x41, SLOT_OWNER);	     /* cmp %rax, N(%rcx) */
	count->misses[1] = emit_forward(out, JNE);
	EMIT(out, 0x48, 0xff, 0x81); /* incq N(%rcx) */
	emit_u32(out, SLOT_COUNTERS + counter * (uint32_t)sizeof(uint64_t));
	count->resume = out->stub->size;
	EMIT(out, 0x59, 0x58); /* pop %rcx; pop %rax */
}

static void emit_inline_count_miss(struct emitter *out, const struct stub_plan *plan,
				   const struct inline_count *count)
{
	emit_label(out, count->misses[0]);
	emit_label(out, count->misses[1]);
	emit_call_routine(out, plan, count->hit);
	emit_branch(out, OPCODE_JUMP, out->address + count->resume);
}

/* Returns how many hits lie at @address. */
static size_t emit_hits(struct emitter *out, const struct stub_plan *plan, uint64_t address,
			struct inline_count *count)
{
	size_t found = 0;

	for (const struct stub_hit *hit = plan->hits; hit < plan->hits + plan->n_hits; hit++) {
		const uint8_t condition = hit->site->condition;

		if (hit->site->address != address)
			continue;
		found++;
		if (condition != SITE_ALWAYS) {
			const size_t untaken =
				emit_forward(out, OPCODE_SHORT_JCC | (((condition - 1) & 0xf) ^ 1));

			emit_call_routine(out, plan, hit);
			emit_label(out, untaken);
		} else if (hit->request / HIT_COUNT != 1 || must_keep_state(plan, hit->site) ||
			   count->hit) {
			emit_call_routine(out, plan, hit);
		} else {
			count->hit = hit;
			emit_inline_count(out, plan, count);
		}
	}
	return found;
}

static int encode_jump(uint8_t *code, uint8_t opcode, uint64_t at, uint64_t target)
{
	const int64_t distance = (int64_t)(target - (at + JUMP_SIZE));
	const int32_t near = (int32_t)distance;

	code[0] = opcode;
	memcpy(code + 1, &near, sizeof(near));
	return near == distance ? 0 : -ERANGE;
}

static int build_jumps(const struct stub_plan *plan, struct stub_jumps *jumps)
{
	const struct window *window = plan->window;
	const uint64_t at = window->address + plan->bias;

	*jumps = (struct stub_jumps){ .size = JUMP_SIZE };
	if (window->kind == WINDOW_CALL) {
		/* A call of the same length pushes the same return address, shadow stack included.
		 */
		const size_t padding = window->code_size - (size_t)JUMP_SIZE;

		if (padding > 1)
			return -EINVAL;
		jumps->size = window->code_size;
		jumps->code[0] = PREFIX_ADDRESS_SIZE;
		return encode_jump(jumps->code + padding, OPCODE_CALL, at + padding, plan->address);
	}
	if (window->hop) {
		const int64_t distance = (int64_t)(window->hop - window->address) - SHORT_JUMP_SIZE;

		if (distance != (int8_t)distance || window->size < SHORT_JUMP_SIZE)
			return -EINVAL;
		jumps->size = SHORT_JUMP_SIZE;
		jumps->code[0] = OPCODE_SHORT_JUMP;
		jumps->code[1] = (uint8_t)distance;
		jumps->hop_size = JUMP_SIZE;
		return encode_jump(jumps->hop_code, OPCODE_JUMP, window->hop + plan->bias,
				   plan->address);
	}
	if (window->size < JUMP_SIZE)
		return -EINVAL;
	return encode_jump(jumps->code, OPCODE_JUMP, at, plan->landing ?: plan->address);
}

/*
 * A call through a slot stays one, through a slot at the stub's end. It is then still valid when
 * the removal of a uprobe brings back the file's first byte.
 */
static int build_slot_call(struct emitter *out, const struct stub_plan *plan,
			   struct stub_jumps *jumps)
{
	const struct window *window = plan->window;
	const uint64_t slot = out->address + out->stub->size;

	if (window->code_size != JUMP_MAX)
		return -EINVAL;
	emit_bytes(out, &plan->address, sizeof(plan->address));
	*jumps = (struct stub_jumps){ .size = JUMP_MAX, .code = { OPCODE_INDIRECT } };
	return out->error ?:
			    encode_jump(jumps->code + 1, window->bytes[1],
					window->address + plan->bias + 1, slot);
}

/*
 * A switch is a jump, which a change of one byte hides in the operand of a no-op. Returns what to
 * give aim_switch().
 */
static size_t emit_switch(struct emitter *out, enum stub_switch which, bool jumps_if_thrown)
{
	const uint8_t normal = jumps_if_thrown ? MODRM_HIDES_JUMP : MODRM_SHOWS_JUMP;

	EMIT(out, 0x0f, 0x1f); /* nopl */
	out->stub->switches[which] = (struct toggle){
		.present = true,
		.offset = (uint8_t)out->stub->size,
		.normal = { normal },
		.thrown = { jumps_if_thrown ? MODRM_SHOWS_JUMP : MODRM_HIDES_JUMP }
	};
	EMIT(out, normal, OPCODE_JUMP, 0, 0, 0, 0);
	return out->stub->size;
}

static void aim_switch(struct emitter *out, size_t jump)
{
	const uint32_t distance = (uint32_t)(out->stub->size - jump);

	memcpy(out->stub->code + jump - sizeof(distance), &distance, sizeof(distance));
}

/* The window's code with the hits of @plan. Sets @moved, unless that is NULL. */
static void emit_body(struct emitter *out, const struct stub_plan *plan, uint16_t *moved)
{
	const struct window *window = plan->window;
	const uint64_t start = window->address + plan->bias;
	struct relocated last = { .falls_through = true };
	struct inline_count count = {};
	size_t offset = 0, hits = 0;

	while (offset < window->code_size && last.falls_through) {
		if (moved)
			moved[offset] = (uint16_t)out->stub->size;
		hits += emit_hits(out, plan, window->address + offset, &count);
		last = relocate_instruction(out, window->bytes + offset, window->code_size - offset,
					    start + offset, window->kind == WINDOW_CALL);
		offset += last.length;
	}
	if (last.falls_through)
		emit_branch(out, OPCODE_JUMP, start + offset);
	if (count.hit)
		emit_inline_count_miss(out, plan, &count);
	if (offset != window->code_size || hits != plan->n_hits)
		out->error = -EINVAL;
}

/* Counting comes first, since a taken jump is a good part of its cost and none of timing's. */
static void emit_bodies(struct emitter *out, const struct stub_plan *plan)
{
	const size_t bypass = emit_switch(out, SWITCH_BYPASS, true);
	struct stub_plan lesser;

	if (stub_plan_muted(plan, &lesser)) {
		const size_t timing = emit_switch(out, SWITCH_MUTE, false);

		emit_body(out, &lesser, NULL);
		aim_switch(out, timing);
	}
	emit_body(out, plan, out->stub->moved);
	aim_switch(out, bypass);
	lesser.n_hits = 0;
	emit_body(out, &lesser, NULL);
}

int stub_build(const struct stub_plan *plan, struct stub *stub, struct stub_jumps *jumps)
{
	const struct window *window = plan->window;
	struct emitter out = { .stub = stub, .address = plan->address };

	stub->size = 0;
	memset(stub->switches, 0, sizeof(stub->switches));
	memset(stub->moved, 0xff, sizeof(stub->moved));
	emit_bodies(&out, plan);
	if (out.error)
		return out.error;
	if (window->kind == WINDOW_CALL && window->bytes[0] == OPCODE_INDIRECT)
		return build_slot_call(&out, plan, jumps);
	if (plan->landing &&
	    encode_jump(stub->landing, OPCODE_JUMP, plan->landing, plan->address) < 0)
		return -ERANGE;
	return build_jumps(plan, jumps);
}
