// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "calls.h"

uint64_t mix(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f);

static volatile uint64_t caller;

/* Weak, so that its callers assume nothing about it. */
__attribute__((noinline, weak)) uint64_t mix(uint64_t a, uint64_t b, uint64_t c, uint64_t d,
					     uint64_t e, uint64_t f)
{
	caller = (uintptr_t)__builtin_return_address(0);
	return a + 3 * b + 5 * c + 7 * d + 11 * e - 13 * f;
}

int main(void)
{
	char byte;

	while (read(STDIN_FILENO, &byte, 1) == 1) {
		for (int i = 0; i < CALLS; i++) {
			const int64_t *in = arguments[i];
			struct answer answer;

			answer.result = mix(in[0], in[1], in[2], in[3], in[4], in[5]);
			answer.caller = caller;
			if (write(STDOUT_FILENO, &answer, sizeof(answer)) < 0)
				_exit(1);
		}
	}
	/* This leaves no gmon.out. */
	_exit(0);
}
