/* SPDX-License-Identifier: GPL-2.0 */
/* The calls that the target makes for each byte of input, and what it answers for each. */
#pragma once

#include <stdint.h>

#define CALLS 3

static const int64_t arguments[CALLS][6] = {
	{ 1, 2, 3, 4, 5, 6 },
	{ -1, 0, INT64_MIN, INT64_MAX, -7, 0x123456789abcdef0 },
	{ 0x100000000, -2, 0xffffffff, 0, 0x7700000001, -0x100000000 },
};

struct answer {
	uint64_t result, caller;
};
