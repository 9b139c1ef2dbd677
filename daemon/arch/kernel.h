/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel functions that only this processor has, and that take no return probe. NULL ends a list.
 */
#pragma once

extern const char *const arch_kernel_never_return[];
extern const char *const arch_kernel_switch_stacks[];
