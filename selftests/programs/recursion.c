// SPDX-License-Identifier: GPL-2.0
/* recursion DEPTH: descend() is DEPTH frames deep under one call of start(). */
#include "counted.h"

TRACED long descend(long depth)
{
	long below;

	COUNT();
	below = depth > 1 ? descend(depth - 1) : 0;
	NO_TAIL_CALL();
	return below + 1;
}

TRACED void start(long depth)
{
	COUNT();
	REQUIRE(descend(depth) == depth);
}

UNTRACED int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	start(number(argv[1]));
	print_counts();
	return 0;
}
