// SPDX-License-Identifier: GPL-2.0
/* XRay's attributes, for a build at the default threshold, which all of these are under. */
#include "../programs/counted.h"

#define ROUNDS 10

TRACED __attribute__((xray_never_instrument)) long never(long value)
{
	COUNT();
	return value + 1;
}

TRACED long small(long value)
{
	COUNT();
	return never(value) + 1;
}

TRACED __attribute__((xray_always_instrument, xray_log_args(1))) long logged(long value)
{
	COUNT();
	return small(value) + 1;
}

TRACED __attribute__((xray_always_instrument)) long always(long value)
{
	COUNT();
	__xray_customevent("event", sizeof("event"));
	return logged(value) + 1;
}

int main(void)
{
	for (long i = 0; i < ROUNDS; i++)
		REQUIRE(always(i) == i + 4);
	print_counts();
	return 0;
}
