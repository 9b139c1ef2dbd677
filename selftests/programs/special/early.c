// SPDX-License-Identifier: GPL-2.0
/* In a static program, an IFUNC resolver runs before the thread pointer is set. */
#include "../counted.h"

TRACED int chore(void)
{
	COUNT();
	return 1;
}

TRACED int (*resolve(void))(void)
{
	COUNT();
	return chore() ? chore : NULL;
}

int chosen(void) __attribute__((ifunc("resolve")));

int main(void)
{
	REQUIRE(chosen());
	print_counts();
	return 0;
}
