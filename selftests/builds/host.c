// SPDX-License-Identifier: GPL-2.0
/* With guest.c and LTO: g runs once, and its body holds the 1,024 calls of f. */
#include "../programs/counted.h"

void f(void);
void twice(void);

static volatile int turns = 1024;

TRACED void g(void)
{
	COUNT();
	for (int i = 0; i < turns; i++)
		f();
}

/* The first profiling call in it is not its own. */
__attribute__((noinline, no_instrument_function)) void bare(void)
{
	COUNT();
	twice();
	twice();
}

int main(void)
{
	g();
	bare();
	print_counts();
	return 0;
}
