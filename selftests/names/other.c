// SPDX-License-Identifier: GPL-2.0
#include "names.h"

KEPT static void twin(void)
{
	sink += 9;
}

/* The same code as original(), for a linker to fold. */
KEPT static void lookalike(void)
{
	sink += 4;
}

void call_other_twin(void)
{
	twin();
	twin();
	lookalike();
}
