// SPDX-License-Identifier: GPL-2.0
/* The calls of jumps.c, with an exception and a destructor in place of longjmp. */
#include "counted.h"

static const int ROUNDS = 20;
static int destroyed;

struct guard {
	UNTRACED ~guard()
	{
		destroyed++;
	}
};

TRACED void inner(int round)
{
	COUNT();
	if (round % 2)
		throw int(round);
}

TRACED void middle(int round)
{
	guard held;

	COUNT();
	inner(round);
}

TRACED void recover()
{
	COUNT();
}

TRACED void outer(int round)
{
	COUNT();
	try {
		middle(round);
	} catch (int thrown) {
		REQUIRE(thrown == round);
		recover();
	}
	NO_TAIL_CALL();
}

UNTRACED int main()
{
	for (int round = 0; round < ROUNDS; round++)
		outer(round);
	REQUIRE(destroyed == ROUNDS);
	print_counts();
	return 0;
}
