// SPDX-License-Identifier: GPL-2.0
/* Exclusive loops at the edges of functions, and sites on branches that test a register. */
#include "../../counted.h"

#define CALLS 20

#define FUNCTION(name, code)                                                                    \
	void name(long *counter, long value);                                                   \
	__asm__(".pushsection .text\n.p2align 2\n.type " #name ", %function\n" #name ":\n" code \
		"\n.size " #name ", . - " #name "\n.popsection")

#define ADD "1: ldxr x2, [x0]\nadd x2, x2, #1\nstxr w3, x2, [x0]\ncbnz w3, 1b\n"

FUNCTION(edge_entry, ADD "ret");
FUNCTION(edge_exit, "prfm pstl1strm, [x0]\n" ADD "ret");
FUNCTION(edge_loop, "sub x1, x1, #1\ncbnz w1, edge_loop\nret");
FUNCTION(edge_bit, "tbnz x1, #40, edge_exit\nret");

int main(void)
{
	long counter = 0;

	for (long i = 0; i < CALLS; i++) {
		edge_entry(&counter, 0);
		edge_exit(&counter, 0);
		edge_loop(&counter, 1L << 32 | 3);
		edge_bit(&counter, (long)(i % 4 == 0) << 40 | 1);
	}
	REQUIRE(counter == 2 * CALLS + CALLS / 4);
	return 0;
}
