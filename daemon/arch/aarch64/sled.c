// SPDX-License-Identifier: GPL-2.0
/*
 * Every XRay sled is a branch over seven no-ops. An entry sled comes before the prologue, after a
 * bti if there is one. The others come after the epilogue, right before the return or the jump,
 * and clang 13 to 19 list all of those as plain exits.
 */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"
#include "arch/aarch64/slot.h"

#define SLED_SIZE 32
#define SLED_BRANCH (A64_B | SLED_SIZE / A64_SIZE)
#define HINTS_MAX 2
#define AUTIA1716 0xd503219fU

A64_CLASS(ldr_literal, 0xff000000, 0x58000000)
A64_CLASS(add_register, 0xffe0fc00, 0x8b000000)

/* Past the end this gives udf, which nothing here accepts. */
static uint32_t word_at(const uint8_t *code, size_t size, size_t offset)
{
	return offset < size && size - offset >= A64_SIZE ? a64_read(code + offset) : 0;
}

/* The offset of the instruction that leaves after a sled. Authentication may come between. */
static size_t find_way_out(const uint8_t *code, size_t size)
{
	size_t at = SLED_SIZE;

	while (at < SLED_SIZE + HINTS_MAX * A64_SIZE && a64_is_hint(word_at(code, size, at)))
		at += A64_SIZE;
	return at;
}

static int sled_decode(const uint8_t *code, size_t size, uint64_t address, enum sled_form *form,
		       struct window *window)
{
	const uint32_t next = word_at(code, size, find_way_out(code, size));

	if (address % A64_SIZE || word_at(code, size, 0) != SLED_BRANCH)
		return -EILSEQ;
	for (size_t at = A64_SIZE; at < SLED_SIZE; at += A64_SIZE)
		if (word_at(code, size, at) != A64_NOP)
			return -EILSEQ;
	*form = a64_is_ret(next) || a64_is_ret_auth(next) ? SLED_SKIP_TO_RETURN : SLED_SKIP;
	*window = (struct window){
		.address = address, .kind = WINDOW_SLED, .code_size = A64_SIZE, .size = SLED_SIZE
	};
	memcpy(window->bytes, code, SLED_SIZE);
	return 0;
}

/* No compiler makes a conditional tail call for this processor. */
static int decode_tail(const uint8_t *code, size_t size, uint64_t address, struct jump *jump)
{
	const size_t at = find_way_out(code, size);
	const uint32_t word = word_at(code, size, at);

	*jump = (struct jump){ .form = JUMP_COMPUTED, .condition = SITE_ALWAYS };
	if (!a64_is_b(word))
		return a64_is_br(word) || a64_is_br_auth(word) ? 0 : -EILSEQ;
	jump->form = JUMP_DIRECT;
	jump->target = a64_target(word, address + at);
	return 0;
}

/* Whether a branch from elsewhere in @function arrives after @first, up to @last. */
static bool is_joined(const struct hook_code *function, size_t first, size_t last)
{
	for (size_t at = 0; at + A64_SIZE <= function->size; at += A64_SIZE) {
		const uint32_t word = a64_read(function->bytes + at);
		const bool inside = at > first && at <= last;

		if (a64_is_direct_branch(word) && !(inside && word == SLED_BRANCH) &&
		    a64_target(word, at) > first && a64_target(word, at) <= last)
			return true;
	}
	return false;
}

/* Two tail calls can share an epilogue and its jump, which then has no one target. */
static bool trace_tail(const struct hook_code *function, uint64_t address, uint64_t *slot)
{
	size_t at = address - function->address, first;

	if (at >= function->size)
		return false;
	if (word_at(function->bytes, function->size, at) == SLED_BRANCH)
		at += find_way_out(function->bytes + at, function->size - at);
	return a64_is_br(word_at(function->bytes, function->size, at)) &&
	       aarch64_find_slot(function, at, slot, &first) && !is_joined(function, first, at);
}

static size_t skip_bti(const uint8_t *code, size_t size)
{
	return a64_is_bti(word_at(code, size, 0)) ? A64_SIZE : 0;
}

static bool jumps_through(uint32_t word, enum a64_register name)
{
	return a64_is_br(word) && a64_rn(word) == name;
}

/* [bti c] adrp x16; ldr x17, [x16, N]; add x16, x16, N; [autia1716] br x17 */
static int decode_plt(const uint8_t *code, size_t size, uint64_t address, uint64_t *slot)
{
	const size_t start = skip_bti(code, size);
	const uint32_t page = word_at(code, size, start);
	const uint32_t load = word_at(code, size, start + A64_SIZE);
	size_t last = start + (size_t)3 * A64_SIZE;

	if (word_at(code, size, last) == AUTIA1716)
		last += A64_SIZE;
	if (!a64_is_adrp(page) || !a64_is_ldr_unsigned(load) || a64_rn(load) != a64_rd(page) ||
	    !jumps_through(word_at(code, size, last), a64_rd(load)))
		return -EILSEQ;
	*slot = a64_target(page, address + start) + a64_imm12(load) * sizeof(uint64_t);
	return 0;
}

/* ldr x16, L; br x16; or from GNU ld, with a distance: ldr x16, L; adr x17; add; br x16 */
static bool decode_long_veneer(const uint8_t *code, size_t size, uint64_t address,
			       const uint32_t *words, uint64_t *target)
{
	const uint64_t literal = a64_target(words[0], 0);

	if (literal >= size || size - literal < sizeof(*target))
		return false;
	memcpy(target, code + literal, sizeof(*target));
	*target = le64toh(*target);
	if (jumps_through(words[1], A64_IP0))
		return true;
	*target += a64_target(words[1], address + A64_SIZE);
	return a64_is_adr(words[1]) && a64_is_add_register(words[2]) &&
	       jumps_through(words[3], A64_IP0);
}

static bool decode_veneer(const uint8_t *code, size_t size, uint64_t address, bool named,
			  uint64_t *target)
{
	const size_t start = skip_bti(code, size);
	uint32_t words[4];

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = word_at(code, size, start + i * A64_SIZE);
	address += start;
	if (a64_is_b(words[0])) {
		*target = a64_target(words[0], address);
		return named;
	}
	if (a64_rd(words[0]) != A64_IP0)
		return false;
	if (a64_is_ldr_literal(words[0]))
		return decode_long_veneer(code + start, size - start, address, words, target);
	*target = a64_target(words[0], address) + a64_immediate(words[1]);
	return (a64_is_adrp(words[0]) || a64_is_adr(words[0])) && a64_is_add_immediate(words[1]) &&
	       a64_rd(words[1]) == A64_IP0 && a64_rn(words[1]) == A64_IP0 &&
	       jumps_through(words[2], A64_IP0);
}

const struct sled_ops aarch64_sled_ops = {
	.size = SLED_SIZE,
	.decode = sled_decode,
	.decode_tail = decode_tail,
	.decode_plt = decode_plt,
	.trace_tail = trace_tail,
	.decode_veneer = decode_veneer,
};
