// SPDX-License-Identifier: GPL-2.0
/* One function for each shape of prologue that can come before a compiler's hook. */
#include <stdarg.h>

#include "../programs/counted.h"

#define ROUNDS 10
#define LARGE_FRAME 100000
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

TRACED long leaf(long value)
{
	COUNT();
	return value + 1;
}

/* Its early way out needs no frame, which invites shrink-wrapping. */
TRACED long early(long value)
{
	COUNT();
	if (value % 2)
		return 0;
	return leaf(value) + leaf(value + 1) - 2 * value - 3;
}

TRACED long aligned(long value)
{
	_Alignas(256) long slot = leaf(value);

	COUNT();
	ESCAPE(&slot);
	return slot;
}

/* gcc aligns the stack before it saves the frame pointer here. */
TRACED long realigned(long value)
{
	_Alignas(256) long slot = leaf(value);

	COUNT();
	ESCAPE(__builtin_alloca(value + 1));
	ESCAPE(&slot);
	return slot;
}

TRACED long large(long value)
{
	char frame[LARGE_FRAME];

	COUNT();
	value = leaf(value);
	ESCAPE(frame);
	return value;
}

TRACED long variadic(int count, ...)
{
	va_list arguments;
	long sum = 0;

	COUNT();
	va_start(arguments, count);
	while (count--)
		sum += leaf((long)va_arg(arguments, double));
	va_end(arguments);
	return sum;
}

TRACED long jumper(long value)
{
	COUNT();
	return leaf(value);
}

TRACED long nest(long depth)
{
	COUNT();
	depth = depth ? nest(depth - 1) : leaf(0);
	NO_TAIL_CALL();
	return depth;
}

TRACED void drive(long rounds)
{
	COUNT();
	for (long i = 0; i < rounds; i++) {
		REQUIRE(early(i) == 0);
		REQUIRE(aligned(i) + realigned(i) + large(i) + jumper(i) == 4 * (i + 1));
		REQUIRE(variadic(0) + variadic(2, 1.0, (double)i) == i + 3);
	}
	REQUIRE(nest(rounds) == 1);
}

/* With an argument, it runs once for each line of its input. */
UNTRACED int main(int argc, char **argv)
{
	char line[sizeof("run\n")];

	(void)argv;
	if (argc > 1) {
		puts("ready");
		fflush(stdout);
	}
	for (int runs = 0; argc > 1 ? !!fgets(line, sizeof(line), stdin) : !runs; runs++) {
		drive(ROUNDS);
		print_counts();
	}
	return 0;
}
