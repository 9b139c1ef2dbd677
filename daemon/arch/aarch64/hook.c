// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "arch/aarch64/prologue.h"
#include "arch/aarch64/slot.h"

/* The longest prologues, which save every argument register, are a quarter of this. */
#define PROLOGUE_MAX 1024
/* glibc's _mcount has its marks within this many bytes of its start. */
#define ROUTINE_HEAD ((size_t)24 * A64_SIZE)
#define XPACLRI 0xd50320ffU
#define MOVE_X0_TO_LINK 0xaa0003feU

A64_CLASS(push_frame_record, 0xffc07fff, 0xa9807bfd) /* stp x29, x30, [sp, N]! */

/* Outside @code this gives udf, which nothing here accepts. */
static uint32_t word_at(const struct hook_code *code, uint64_t address)
{
	const uint64_t at = address - code->address;

	if (address % A64_SIZE || at >= code->size || code->size - at < A64_SIZE)
		return 0;
	return a64_read(code->bytes + at);
}

static void set_window(uint64_t address, uint32_t word, enum window_kind kind,
		       struct window *window)
{
	*window = (struct window){
		.address = address, .kind = kind, .code_size = A64_SIZE, .size = A64_SIZE
	};
	a64_write(window->bytes, word);
}

static bool hook_next_call(const struct hook_code *code, size_t *offset, struct hook_call *call)
{
	for (size_t at = *offset, first; at + A64_SIZE <= code->size; at += A64_SIZE) {
		const uint32_t word = a64_read(code->bytes + at);

		if (a64_is_bl(word))
			call->target = a64_target(word, code->address + at);
		else if (!a64_is_blr(word) || !aarch64_find_slot(code, at, &call->target, &first))
			continue;
		call->address = code->address + at;
		call->through_slot = a64_is_blr(word);
		*offset = at + A64_SIZE;
		return true;
	}
	return false;
}

/* A landing mark is also either instruction that signs the return address. */
static bool is_landing(uint32_t word)
{
	return a64_is_bti(word) || a64_is_pac_sp(word);
}

/*
 * glibc's _mcount is compiled C, so only its outline is fixed. It strips the signature from two
 * return addresses, its own and its argument, and that can only be done in x30.
 */
static bool is_mcount(const struct hook_code *code, uint64_t start)
{
	unsigned int strips = 0;
	bool takes_argument = false;

	for (uint64_t at = start; at - start < ROUTINE_HEAD; at += A64_SIZE) {
		const uint32_t word = word_at(code, at);

		if (a64_is_direct_branch(word) || a64_is_ret(word))
			break;
		strips += word == XPACLRI;
		takes_argument |= word == MOVE_X0_TO_LINK;
	}
	return takes_argument && strips == 2;
}

/* This processor has no __fentry__. */
static uint64_t hook_find_routine(const struct hook_code *code, bool fentry)
{
	for (size_t at = 0; !fentry && at + A64_SIZE <= code->size; at += A64_SIZE) {
		const uint64_t start = code->address + at;

		if (a64_is_push_frame_record(a64_read(code->bytes + at)) && is_mcount(code, start))
			return is_landing(word_at(code, start - A64_SIZE)) ? start - A64_SIZE :
									     start;
	}
	return 0;
}

static int hook_window(const struct hook_code *code, uint64_t address, struct window *window)
{
	const uint32_t word = word_at(code, address);

	if (!a64_is_bl(word) && !a64_is_blr(word) && word != A64_NOP)
		return -EILSEQ;
	set_window(address, word, word == A64_NOP ? WINDOW_NOPS : WINDOW_CALL, window);
	return 0;
}

static uint64_t hook_skip_landing(const struct hook_code *function)
{
	return function->address +
	       (is_landing(word_at(function, function->address)) ? A64_SIZE : 0);
}

/* Whether the body may come back to the prologue or the hook, other than as a new call. */
static bool is_reentered(const struct hook_code *function, size_t hook)
{
	for (size_t at = hook + A64_SIZE; at + A64_SIZE <= function->size; at += A64_SIZE) {
		const uint32_t word = a64_read(function->bytes + at);

		if (a64_is_direct_branch(word) && a64_target(word, at) &&
		    a64_target(word, at) <= hook)
			return true;
	}
	return false;
}

/*
 * The kernel simulates a bl, and must step a function's first instruction. A trap goes there all
 * the same, since by the call gcc has put the return address in place of the first argument.
 */
static int hook_entry(const struct hook_code *function, const struct window *window,
		      struct site *site)
{
	const size_t hook = window->address - function->address;
	const bool is_call = window->kind == WINDOW_CALL;
	struct depths depths;

	/* A call overwrites x30, so the return address must be in a frame record by then. */
	if (hook > PROLOGUE_MAX || hook % A64_SIZE ||
	    !aarch64_follow_prologue(function, hook, &depths) ||
	    (is_call ? depths.fp : depths.sp) == DEPTH_UNKNOWN || is_reentered(function, hook))
		return -EILSEQ;
	*site = (struct site){
		.address = window->address,
		.trap_address = window->address,
		.role = SITE_ENTRY,
		.base = depths.sp == DEPTH_UNKNOWN ? SITE_BASE_FP : SITE_BASE_SP,
		.sp_offset = depths.sp == DEPTH_UNKNOWN ? depths.fp : depths.sp,
	};
	if (is_call && site->base == SITE_BASE_SP &&
	    aarch64_trap_ops.fits(function->bytes, function->size))
		site->trap_address = function->address;
	else
		site->trap_sp_offset = site->sp_offset;
	return 0;
}

static int hook_patchable(const struct hook_code *before, const struct hook_code *function,
			  struct window *window)
{
	const uint64_t start = hook_skip_landing(function);

	for (size_t at = 0; at < before->size; at += A64_SIZE)
		if (word_at(before, before->address + at) != A64_NOP)
			return -EILSEQ;
	if (word_at(function, start) != A64_NOP)
		return -EILSEQ;
	set_window(start, A64_NOP, WINDOW_NOPS, window);
	return 0;
}

const struct hook_ops aarch64_hook_ops = {
	.unwinding_starts_late = true,
	.next_call = hook_next_call,
	.find_routine = hook_find_routine,
	.window = hook_window,
	.entry = hook_entry,
	.patchable = hook_patchable,
	.skip_landing = hook_skip_landing,
};
