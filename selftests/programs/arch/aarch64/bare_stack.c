// SPDX-License-Identifier: GPL-2.0
/* A fiber starts by a jump at the very top of its stack: it has no return address, and no frame. */
#include <sys/mman.h>
#include <unistd.h>

#include "../../counted.h"

#define STACK_BYTES (1UL << 16)

TRACED void leaf(void)
{
	COUNT();
}

TRACED void fiber(void)
{
	COUNT();
	leaf();
	leaf();
	_exit(0);
}

UNTRACED int main(void)
{
	char *stack = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(stack != MAP_FAILED && !mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE));
	__asm__ volatile("mov sp, %0; mov x16, %1; mov x29, #0; mov x30, #0; br x16"
			 :
			 : "r"(stack + STACK_BYTES), "r"(fiber)
			 : "x16", "x30", "memory");
	return 1;
}
