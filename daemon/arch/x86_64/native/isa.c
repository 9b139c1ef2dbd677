// SPDX-License-Identifier: GPL-2.0
#include "arch/x86_64/ops.h"

const struct isa *const native_isa = &x86_64_isa;
