// SPDX-License-Identifier: GPL-2.0
/* A library with a weak function and two versions of another. It holds main too. */
#include "../names.h"

volatile int sink;

KEPT __attribute__((weak)) void feeble(void)
{
	sink += 1;
}

KEPT __attribute__((symver("evolved@OLD"))) void former(void)
{
	sink += 2;
}

KEPT __attribute__((symver("evolved@@NEW"))) void latter(void)
{
	sink += 3;
}

int main(void)
{
	feeble();
	for (int i = 0; i < 2; i++)
		former();
	for (int i = 0; i < 3; i++)
		latter();
	return 0;
}
