// SPDX-License-Identifier: GPL-2.0
/*
 * A window is one instruction, and becomes "b" or "bl". A hit lowers the stack pointer before it
 * saves anything and changes no flag, so a signal handler may come at any point.
 */
#include "arch/stub.h"

#include <sys/auxv.h>

#include "arch/aarch64/native/relocate.h"
#include "base/macro.h"

#define STUB_ALIGNMENT 16
/* In AT_HWCAP2: the processor has instructions that copy memory. */
#define CAN_COPY_MEMORY (UINT64_C(1) << 43)
/* In AT_HWCAP: the kernel gives a guarded control stack to any thread that asks. */
#define CAN_GUARD_RETURNS (UINT64_C(1) << 32)

/* A hit's frame holds x0 to x4, and x30. */
#define FRAME 48

#define OP_LDR_W 0xb9400000U
#define OP_LDR_X 0xf9400000U
#define OP_TBZ_SIGN 0xb6f80000U
#define OP_TBNZ_SIGN 0xb7f80000U

const uint64_t stub_reach = A64_BRANCH_REACH - (1U << 16);

/* A conditional branch goes 1 MiB at most, and every other way out can take a veneer. */
const uint64_t stub_surroundings = 1U << 20;

const size_t toggle_size = A64_SIZE;

const struct window stub_sample[SAMPLE_WINDOWS] = {
	{ .address = 0,
	  .code_size = A64_SIZE,
	  .size = A64_SIZE,
	  .bytes = { 0x01, 0, 0, 0x14 } }, /* b .+4 */
	{ .address = A64_SIZE,
	  .code_size = A64_SIZE,
	  .size = A64_SIZE,
	  .bytes = { 0xc0, 0x03, 0x5f, 0xd6 } },
};

/*
 * The kernel's memcpy() stores four aligned bytes as one word. From Linux 6.13 on it uses the
 * copying instructions where there are any, and those promise only whole bytes.
 */
bool toggle_survives_copy(void)
{
	return !(getauxval(AT_HWCAP2) & CAN_COPY_MEMORY);
}

/* Arm's rule for code that other cores may be running. Our own jump is always of these kinds. */
bool stub_may_swap_running(const uint8_t *original)
{
	const uint32_t word = a64_read(original);

	return a64_is_b(word) || a64_is_bl(word) || word == A64_NOP;
}

bool stub_is_breakpoint(const uint8_t *code)
{
	return a64_is_brk(a64_read(code));
}

bool stub_can_unhook(const struct window *window)
{
	return stub_may_swap_running(window->bytes);
}

uint64_t stub_place_landing(const struct window *window UNUSED, uint64_t bias UNUSED,
			    uint64_t from UNUSED)
{
	return 0;
}

uint64_t stub_place(const struct window *window UNUSED, uint64_t bias UNUSED, uint64_t from)
{
	return ALIGN_UP(from, STUB_ALIGNMENT);
}

static void emit_save(struct emitter *out, bool all)
{
	emit(out, 0xa9bd07e0); /* stp x0, x1, [sp, #-48]! */
	emit(out, 0xa9010fe2); /* stp x2, x3, [sp, #16] */
	if (all)
		emit(out, 0xa9027be4); /* stp x4, x30, [sp, #32] */
}

static void emit_restore(struct emitter *out, bool all)
{
	if (all)
		emit(out, 0xa9427be4); /* ldp x4, x30, [sp, #32] */
	emit(out, 0xa9410fe2);	       /* ldp x2, x3, [sp, #16] */
	emit(out, 0xa8c307e0);	       /* ldp x0, x1, [sp], #48 */
}

static void emit_request(struct emitter *out, const struct stub_plan *plan, uint32_t request)
{
	const struct runtime_head *head = (const struct runtime_head *)runtime_code;
	enum routine routine = ROUTINE_ANY;

	if (request / HIT_COUNT == (HIT_COUNT | HIT_EVENT) / HIT_COUNT)
		routine = ROUTINE_ENTRY;
	else if (request / HIT_COUNT == HIT_EVENT / HIT_COUNT)
		routine = ROUTINE_EVENT;
	else if (request / HIT_COUNT == 1)
		routine = ROUTINE_COUNT_KEEPING_FLAGS;
	emit_constant(out, X0, routine == ROUTINE_ANY ? request : request % HIT_COUNT);
	emit_branch(out, A64_BL, plan->runtime + head->routines[routine]);
}

/* Put the entry's stack pointer in x1. */
static void emit_entry_sp(struct emitter *out, const struct site *site)
{
	if (site->base == SITE_BASE_FP)
		emit_add(out, X1, A64_FP, site->sp_offset);
	else
		emit_add(out, X1, A64_SP, (int64_t)site->sp_offset + FRAME);
}

/*
 * A call to mcount has replaced x30, so take it from the frame record. x29 leads to one only if it
 * points into the function's own frame; otherwise the caller is 0.
 */
static void emit_recorded_link(struct emitter *out, const struct site *site)
{
	size_t below, above;

	emit_entry_sp(out, site);
	emit_constant(out, A64_LR, 0);
	emit_add(out, X2, A64_SP, FRAME);
	emit(out, 0xcb0203a2); /* sub x2, x29, x2 */
	below = emit_forward(out, OP_TBNZ_SIGN | X2);
	emit(out, 0xcb0103a2); /* sub x2, x29, x1 */
	above = emit_forward(out, OP_TBZ_SIGN | X2);
	emit(out, 0xf94007be); /* ldr x30, [x29, #8] */
	emit_label(out, below);
	emit_label(out, above);
}

static void emit_caller(struct emitter *out, const struct stub_plan *plan,
			const struct stub_hit *hit)
{
	if (plan->window->kind == WINDOW_CALL)
		emit_recorded_link(out, hit->site);
	emit(out, 0xd50320ff); /* xpaclri, which is a no-op where nothing is signed */
	emit(out, 0xaa1e03e1); /* mov x1, x30 */
	emit_request(out, plan, stub_data_request(hit, STUB_CODE_CALLER));
}

/* Put a half of the argument register @source, as it was at the site, in x1. */
static void emit_half(struct emitter *out, uint32_t source, bool high)
{
	if (source <= X4)
		emit(out, OP_LDR_W | (2 * source + high) << 10 | A64_SP << 5 | X1);
	else if (high)
		emit(out, 0xd360fc01 | source << 5); /* lsr x1, xN, #32 */
	else
		emit(out, 0x2a0003e1 | source << 16); /* mov w1, wN */
}

static void emit_values(struct emitter *out, const struct stub_plan *plan,
			const struct stub_hit *hit, unsigned int values)
{
	for (uint32_t i = 0; i <= STUB_RESULT; i++) {
		const uint32_t source = i == STUB_RESULT ? X0 : i;
		size_t narrow;

		if (!(values & 1U << i))
			continue;
		emit_half(out, source, true);
		narrow = emit_forward(out, OP_CBZ_W | X1);
		emit_request(out, plan, stub_data_request(hit, STUB_CODE_VALUE_HIGH));
		emit_label(out, narrow);
		emit_half(out, source, false);
		emit(out, OP_MOVK | 2U << 21 | i << 5 | X1);
		emit_request(out, plan, stub_data_request(hit, STUB_CODE_VALUE));
	}
}

static void emit_hit(struct emitter *out, const struct stub_plan *plan, const struct stub_hit *hit)
{
	emit_save(out, true);
	if (hit->caller)
		emit_caller(out, plan, hit);
	emit_values(out, plan, hit, hit->result ? 1U << STUB_RESULT : 0);
	emit_entry_sp(out, hit->site);
	emit_request(out, plan, hit->request);
	emit_values(out, plan, hit, hit->arguments);
	emit_restore(out, true);
}

/* A count made in the stub itself, whose slow path comes after the window's code. */
struct inline_count {
	const struct stub_hit *hit;
	size_t anchor, misses[2];
	uint64_t resume;
};

static void emit_inline_count(struct emitter *out, const struct stub_plan *plan,
			      struct inline_count *count)
{
	const uint32_t counter = count->hit->request % HIT_COUNT >> RUNTIME_CODE_BITS;

	emit_save(out, false);
	count->anchor = emit_forward(out, 0x58000000); /* ldr x0, anchor */
	emit(out, 0xd53bd041);			       /* mrs x1, tpidr_el0 */
	emit_add(out, X2, X1, plan->settings.key_offset);
	emit(out, 0x79400042); /* ldrh w2, [x2] */
	emit(out, 0xf8627800); /* ldr x0, [x0, x2, lsl #3] */
	count->misses[0] = emit_forward(out, OP_CBZ_X | X0);
	emit(out, OP_LDR_X | SLOT_OWNER / 8 << 10 | X0 << 5 | X2);
	emit(out, 0xca010042); /* eor x2, x2, x1 */
	count->misses[1] = emit_forward(out, OP_CBNZ_X | X2);
	emit_add(out, X0, X0, SLOT_COUNTERS + (int64_t)counter * 8);
	emit(out, 0xc85f7c01); /* 1: ldxr x1, [x0] */
	emit_add(out, X1, X1, 1);
	emit(out, 0xc8027c01); /* stxr w2, x1, [x0] */
	emit(out, 0x35ffffa2); /* cbnz w2, 1b */
	count->resume = emit_here(out);
	emit_restore(out, false);
}

static void emit_inline_count_miss(struct emitter *out, const struct stub_plan *plan,
				   const struct inline_count *count)
{
	emit_label(out, count->misses[0]);
	emit_label(out, count->misses[1]);
	emit_hit(out, plan, count->hit);
	emit_branch(out, A64_B, count->resume);
	emit_label(out, count->anchor);
	emit(out, (uint32_t)plan->settings.anchor);
	emit(out, (uint32_t)(plan->settings.anchor >> 32));
}

/* The window's instruction with the hits of @plan. */
static void emit_body(struct emitter *out, const struct stub_plan *plan,
		      const struct displaced *insn)
{
	struct inline_count count = {};

	for (const struct stub_hit *hit = plan->hits; hit < plan->hits + plan->n_hits; hit++) {
		if (hit->site->address != plan->window->address) {
			out->error = -EINVAL;
		} else if (hit->site->condition != SITE_ALWAYS) {
			const size_t untaken = relocate_condition(out, insn->word);

			emit_hit(out, plan, hit);
			emit_label(out, untaken);
		} else if (hit->request / HIT_COUNT != 1 || count.hit) {
			emit_hit(out, plan, hit);
		} else {
			count.hit = hit;
			emit_inline_count(out, plan, &count);
		}
	}
	relocate_instruction(out, insn);
	if (count.hit)
		emit_inline_count_miss(out, plan, &count);
}

/*
 * A switch is a "b" to the next instruction or to a later one. The two differ in one byte, so no
 * way of writing it can show a core anything else.
 */
_Static_assert(STUB_MAX / A64_SIZE <= UINT8_MAX, "a switch's distance is one byte");

static void emit_switch(struct emitter *out, enum stub_switch which)
{
	out->stub->switches[which].offset = (uint8_t)out->stub->size;
	out->stub->switches[which].present = true;
	emit(out, A64_B);
}

static void aim_switch(struct emitter *out, enum stub_switch which, bool jumps_if_thrown)
{
	struct toggle *toggle = &out->stub->switches[which];
	const uint32_t stays = A64_B | 1,
		       jumps = a64_branch(A64_B, toggle->offset, out->stub->size);

	memcpy(toggle->normal, jumps_if_thrown ? &stays : &jumps, A64_SIZE);
	memcpy(toggle->thrown, jumps_if_thrown ? &jumps : &stays, A64_SIZE);
	memcpy(out->stub->code + toggle->offset, toggle->normal, A64_SIZE);
}

/*
 * A call becomes "bl", so that its return is predicted and a shadow stack has it. That loses the
 * old x30, which only a plain entry needs, for its caller.
 *
 * A thread can turn on a guarded control stack after it has been patched, as a launched program
 * does, and however its files are marked. So the machine decides, and not the process.
 */
static struct displaced displace(const struct stub_plan *plan)
{
	const struct window *window = plan->window;
	struct displaced insn = { .word = a64_read(window->bytes),
				  .address = window->address + plan->bias,
				  .linked = is_call(a64_read(window->bytes)),
				  .guarded = getauxval(AT_HWCAP) & CAN_GUARD_RETURNS };

	for (const struct stub_hit *hit = plan->hits; hit < plan->hits + plan->n_hits; hit++) {
		const uint8_t role = hit->site->role;

		insn.linked &= !hit->caller || window->kind == WINDOW_CALL;
		insn.between_functions |= role == SITE_ENTRY || role == SITE_TAIL;
	}
	return insn;
}

int stub_build(const struct stub_plan *plan, struct stub *stub, struct stub_jumps *jumps)
{
	const struct displaced insn = displace(plan);
	const uint32_t jump = a64_branch(insn.linked ? A64_BL : A64_B, insn.address, plan->address);
	struct emitter out = { .stub = stub, .address = plan->address };
	struct stub_plan lesser;

	if (plan->window->code_size < A64_SIZE || plan->window->hop || insn.address % A64_SIZE)
		return -EINVAL;
	stub->size = 0;
	memset(stub->switches, 0, sizeof(stub->switches));
	memset(stub->moved, 0xff, sizeof(stub->moved));
	emit_switch(&out, SWITCH_BYPASS);
	if (stub_plan_muted(plan, &lesser)) {
		emit_switch(&out, SWITCH_MUTE);
		emit_body(&out, &lesser, &insn);
		aim_switch(&out, SWITCH_MUTE, false);
	}
	stub->moved[0] = (uint16_t)stub->size;
	emit_body(&out, plan, &insn);
	aim_switch(&out, SWITCH_BYPASS, true);
	relocate_instruction(&out, &insn);
	*jumps = (struct stub_jumps){ .size = A64_SIZE };
	memcpy(jumps->code, &jump, A64_SIZE);
	return out.error ?: a64_branch_reaches(insn.address, plan->address) ? 0 : -ERANGE;
}

/* Reach is short, so islands are sized closely. Elsewhere a stub may need a few more words. */
size_t stub_room(const struct stub_plan *plan)
{
	const size_t bodies = 3, growth = (size_t)6 * A64_SIZE;
	struct stub_plan near = *plan;
	struct stub_jumps jumps;
	struct stub stub;

	near.address = near.runtime = plan->window->address + plan->bias;
	if (stub_build(&near, &stub, &jumps) < 0)
		return STUB_MAX;
	return stub.size + bodies * growth + STUB_ALIGNMENT;
}
