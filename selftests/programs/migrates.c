// SPDX-License-Identifier: GPL-2.0
/* Each call of hop() starts on one processor and ends on the next, if there is another. */
#include <sched.h>

#include "bounds.h"

#define ROUNDS 200

static BOUNDS(hop);

TRACED void hop(int cpu)
{
	cpu_set_t only;

	COUNT();
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	INSIDE(hop, REQUIRE(!sched_setaffinity(0, sizeof(only), &only)));
	REQUIRE(sched_getcpu() == cpu);
}

UNTRACED int main(void)
{
	cpu_set_t allowed;

	REQUIRE(!sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int round = 0, cpu = 0; round < ROUNDS; round++) {
		do
			cpu = (cpu + 1) % CPU_SETSIZE;
		while (!CPU_ISSET(cpu, &allowed));
		AROUND(hop, hop(cpu));
	}
	print_bounds(&hop_bounds);
	print_counts();
	return 0;
}
