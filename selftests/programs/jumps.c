// SPDX-License-Identifier: GPL-2.0
/* Every second call of inner() leaves itself and middle() by longjmp. */
#include <setjmp.h>

#include "counted.h"

#define ROUNDS 20

static jmp_buf landing;

TRACED void inner(int round)
{
	COUNT();
	if (round % 2)
		longjmp(landing, 1);
}

TRACED void middle(int round)
{
	COUNT();
	inner(round);
	NO_TAIL_CALL();
}

TRACED void recover(void)
{
	COUNT();
}

TRACED void outer(int round)
{
	COUNT();
	if (setjmp(landing))
		recover();
	else
		middle(round);
	NO_TAIL_CALL();
}

UNTRACED int main(void)
{
	for (int round = 0; round < ROUNDS; round++)
		outer(round);
	print_counts();
	return 0;
}
