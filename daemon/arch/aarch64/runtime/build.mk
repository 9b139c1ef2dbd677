# SPDX-License-Identifier: GPL-2.0
# The runtime does not start on a page, so it cannot use adrp. It has no libgcc for its atomics, and
# must run on ARMv8.0. x18 may be a shadow call stack's pointer, which a signal handler needs.

RUNTIME_FLAGS_aarch64 := -mcmodel=tiny -march=armv8-a -mno-outline-atomics -mbranch-protection=none \
	-ffixed-x18
