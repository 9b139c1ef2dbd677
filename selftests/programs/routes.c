// SPDX-License-Identifier: GPL-2.0
/* routes LEFT RIGHT: leaf() is reached by several paths, and the callers count their calls. */
#include "counted.h"

#define LEAVES_ON_THE_RIGHT 3

TRACED void leaf(void)
{
	COUNT();
}

TRACED void middle(void)
{
	COUNT();
	leaf();
	NO_TAIL_CALL();
}

TRACED void left(void)
{
	COUNT();
	middle();
	NO_TAIL_CALL();
}

TRACED void right(void)
{
	COUNT();
	middle();
	for (int i = 0; i < LEAVES_ON_THE_RIGHT; i++)
		leaf();
	NO_TAIL_CALL();
}

UNTRACED int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	for (long i = number(argv[1]); i > 0; i--)
		left();
	for (long i = number(argv[2]); i > 0; i--)
		right();
	print_counts();
	return 0;
}
