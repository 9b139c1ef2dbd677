// SPDX-License-Identifier: GPL-2.0
#include "arch/aarch64/slot.h"

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/ops.h"

/* Enough for the arguments, an epilogue and a sled. */
#define DISTANCE_MAX ((size_t)48 * A64_SIZE)

uint32_t aarch64_written(uint32_t word)
{
	struct instruction instruction;
	uint8_t code[A64_SIZE];

	a64_write(code, word);
	if (!aarch64_decode_ops.instruction(code, sizeof(code), 0, &instruction))
		return UINT32_MAX;
	return ((uint32_t)aarch64_decode_ops.written_registers(code, &instruction) &
		~(1U << A64_SP)) |
	       (uint32_t)aarch64_decode_ops.moves_stack(code, &instruction) << A64_SP;
}

static bool ends_straight_code(uint32_t word, size_t at, size_t end)
{
	if (a64_is_b(word))
		return a64_target(word, at) <= at || a64_target(word, at) > end;
	return a64_is_bl(word) || a64_is_blr(word) || a64_is_blr_auth(word) || a64_is_br(word) ||
	       a64_is_br_auth(word) || a64_is_ret(word) || a64_is_ret_auth(word);
}

bool aarch64_find_slot(const struct hook_code *code, size_t offset, uint64_t *slot, size_t *first)
{
	uint32_t wanted = a64_rn(a64_read(code->bytes + offset));
	bool loaded = false;

	for (size_t at = offset; at >= A64_SIZE && offset - at < DISTANCE_MAX;) {
		const uint32_t word = a64_read(code->bytes + (at -= A64_SIZE));

		if (ends_straight_code(word, at, offset))
			return false;
		if (!(aarch64_written(word) >> wanted & 1))
			continue;
		if (loaded && a64_is_adrp(word)) {
			*slot += a64_target(word, code->address + at);
			*first = at;
			return true;
		}
		if (a64_is_mov_register(word)) {
			wanted = a64_rm(word);
		} else if (!loaded && a64_is_ldr_unsigned(word)) {
			*slot = a64_imm12(word) * sizeof(uint64_t);
			wanted = a64_rn(word);
			loaded = true;
		} else {
			return false;
		}
	}
	return false;
}
