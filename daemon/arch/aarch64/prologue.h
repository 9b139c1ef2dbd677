/* SPDX-License-Identifier: GPL-2.0 */
/* Where the stack and frame pointers stand, part of the way through a prologue. */
#pragma once

#include "arch/hook.h"

#define DEPTH_UNKNOWN (-1)

/* How far below the entry's stack pointer each register points, or DEPTH_UNKNOWN. */
struct depths {
	int32_t sp;
	int32_t fp;
};

/* Follow @function for @size bytes. False unless every way through them ends there. */
bool aarch64_follow_prologue(const struct hook_code *function, size_t size, struct depths *depths);
