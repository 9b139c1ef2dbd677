/* SPDX-License-Identifier: GPL-2.0 */
/* Calls and jumps through the global offset table, which take three instructions. */
#pragma once

#include "arch/hook.h"

/* A bit for each of x0 to x30 that @word may write, and bit 31 for sp. */
uint32_t aarch64_written(uint32_t word);

/*
 * Find the @slot from which the br or blr at @offset in @code has its target, and the offset of
 * the @first instruction that leads to it. Only straight code and sleds may lie between.
 */
bool aarch64_find_slot(const struct hook_code *code, size_t offset, uint64_t *slot, size_t *first);
