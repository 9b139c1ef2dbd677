// SPDX-License-Identifier: GPL-2.0
/* tails LENGTH: direct, conditional and indirect tail calls, and one chain of LENGTH jumps. */
#include "counted.h"

#define ROUNDS 10

TRACED long leaf(long value)
{
	COUNT();
	return value + 1;
}

static long (*volatile pointer)(long value) = leaf;

TRACED long direct(long value)
{
	COUNT();
	TAIL return leaf(value);
}

TRACED long conditional(long value)
{
	COUNT();
	if (value % 2)
		TAIL return leaf(value);
	return value + 1;
}

TRACED long indirect(long value)
{
	COUNT();
	TAIL return pointer(value);
}

long pong(long left);

TRACED long ping(long left)
{
	COUNT();
	if (!left)
		return 0;
	TAIL return pong(left - 1);
}

TRACED long pong(long left)
{
	COUNT();
	if (!left)
		return 1;
	TAIL return ping(left - 1);
}

TRACED void drive(long length)
{
	COUNT();
	for (long i = 0; i < ROUNDS; i++)
		REQUIRE(direct(i) + conditional(i) + indirect(i) == 3 * (i + 1));
	REQUIRE(ping(length) == length % 2);
}

UNTRACED int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	drive(number(argv[1]));
	print_counts();
	return 0;
}
