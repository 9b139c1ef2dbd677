/* SPDX-License-Identifier: GPL-2.0 */
/* Clang drops the segment from the per-CPU operands that the kernel writes for gcc. */
#undef CONFIG_CC_HAS_NAMED_AS
#undef CONFIG_USE_X86_SEG_SUPPORT
