// SPDX-License-Identifier: GPL-2.0
#include "arch/aarch64/ops.h"

const struct isa *const native_isa = &aarch64_isa;
