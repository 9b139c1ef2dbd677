// SPDX-License-Identifier: GPL-2.0
/* Lines of input enter and leave hold() in turn. On leaving, it prints its bounds and counts. */
#include "bounds.h"

static BOUNDS(hold);
static volatile long left;

UNTRACED static int next_line(void)
{
	char line[64];

	return fgets(line, sizeof(line), stdin) != NULL;
}

TRACED void hold(void)
{
	COUNT();
	INSIDE(hold, puts("inside"); REQUIRE(next_line()));
	/* Work after the last branch gives its exit room for a jump in every build. */
	left++;
}

UNTRACED int main(void)
{
	setlinebuf(stdout);
	puts("ready");
	while (next_line()) {
		BOUNDS(fresh);

		fresh_bounds.name = hold_bounds.name;
		hold_bounds = fresh_bounds;
		AROUND(hold, hold());
		print_bounds(&hold_bounds);
		print_counts();
	}
	return 0;
}
