/* SPDX-License-Identifier: GPL-2.0 */
/* What the host lets any tracing session do. */
#pragma once

#include <stdint.h>

#include "base/strings.h"

struct policy {
	struct strings engines; /* those allowed; none means all */
	struct strings denied;	/* targets, in the form of 'enable' */
	uint32_t budget_ppm;	/* of the machine, for all budgets together; 0 for no cap */
};
