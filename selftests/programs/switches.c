// SPDX-License-Identifier: GPL-2.0
/* switches: two switch statements whose tables mislead a reader of the machine code. */
#include "counted.h"

extern const int weights[];
volatile int sink;

int total;

/* clang makes the last case the function's own first instruction. */
__attribute__((noinline)) int restarts(const unsigned char *code)
{
	for (;;) {
		switch (*code++) {
		case 0:
			return total;
		case 1:
			total++;
			continue;
		case 2:
			total += 3;
			return 2;
		case 3:
			total *= 5;
			return 3;
		case 4:
			total ^= 9;
			return 4;
		case 5:
			total -= 7;
			return 9;
		case 6:
			continue;
		default:
			__builtin_unreachable();
		}
	}
}

#pragma GCC diagnostic ignored "-Warray-bounds"

/* gcc names weights[-1] for the loop, which is the address of the table's last entry. */
__attribute__((noinline)) int biased(unsigned int step, int value, long count)
{
	if (count > 0) {
		for (const int *weight = weights + count - 1; weight != weights - 1; weight--)
			sink = *weight;
		return 5;
	}
#define STEP(n)           \
	case n:           \
		sink = n; \
		__attribute__((fallthrough))
	switch (step) {
		STEP(0);
		STEP(1);
		STEP(2);
		STEP(3);
		STEP(4);
		STEP(5);
	case 6:
		value ^= sink;
		value ^= sink;
		value ^= sink;
		value ^= sink;
		__attribute__((fallthrough));
	case 7:
		return value * 3;
	default:
		__builtin_unreachable();
	}
}

const int weights[8] __attribute__((aligned(4))) = { 1, 2, 3, 4, 5, 6, 7, 8 };
int main(int argc, char **argv)
{
	int (*volatile first)(unsigned int, int, long) = biased;
	int (*volatile second)(const unsigned char *) = restarts;

	(void)argv;
	for (unsigned int step = 0; step < 8; step++)
		printf("%d %d\n", first(step, (int)step, argc - 1),
		       second((const unsigned char *)"\6\6\6"));
	return 0;
}
