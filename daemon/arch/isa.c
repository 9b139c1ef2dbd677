// SPDX-License-Identifier: GPL-2.0
#include "arch/isa.h"

#include "arch/aarch64/ops.h"
#include "arch/x86_64/ops.h"
#include "base/macro.h"

static const struct isa *const isas[] = { &x86_64_isa, &aarch64_isa };

const struct isa *isa_for_machine(uint16_t machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(isas); i++)
		if (isas[i]->machine == machine)
			return isas[i];
	return NULL;
}
