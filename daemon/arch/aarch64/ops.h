/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of this processor's struct isa. */
#pragma once

#include "arch/isa.h"

extern const struct isa aarch64_isa;
extern const struct decode_ops aarch64_decode_ops;
extern const struct hook_ops aarch64_hook_ops;
extern const struct sled_ops aarch64_sled_ops;
extern const struct linkage_ops aarch64_linkage_ops;
extern const struct trap_ops aarch64_trap_ops;
