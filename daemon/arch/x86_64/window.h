/* SPDX-License-Identifier: GPL-2.0 */
/* The shapes of window that decide how one is patched. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "arch/site.h"

#define OPCODE_SHORT_JUMP 0xeb
#define SHORT_JUMP_SIZE 2
#define PREFIX_REPEAT 0xf3
#define OPCODE_RETURN 0xc3
#define JUMP_SIZE 5
#define OPCODE_CALL 0xe8
#define OPCODE_INDIRECT 0xff
#define PREFIX_ADDRESS_SIZE 0x67
#define OPCODE_JUMP 0xe9

static inline bool starts_with(const struct window *window, uint8_t first, uint8_t size)
{
	return window->bytes[0] == first && window->code_size == size;
}

/*
 * When another tracer removes a uprobe, the kernel writes back the file's first byte. An
 * instruction of two bytes, a short jump or "rep ret", survives that if our jump shares its second.
 */
static inline bool shares_second_byte(const struct window *window)
{
	return !window->hop &&
	       (starts_with(window, OPCODE_SHORT_JUMP, SHORT_JUMP_SIZE) ||
		(starts_with(window, PREFIX_REPEAT, 2) && window->bytes[1] == OPCODE_RETURN));
}

/* "nopl N(%reg,%reg)" is a no-op whatever its last two bytes are, so our jump shares the others. */
static inline bool is_long_nop(const struct window *window)
{
	static const uint8_t start[] = { 0x0f, 0x1f, 0x44 };

	return window->kind == WINDOW_NOPS && window->code_size == JUMP_SIZE &&
	       memcmp(window->bytes, start, sizeof(start)) == 0;
}
