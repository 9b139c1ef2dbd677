# SPDX-License-Identifier: GPL-2.0
# Pairing two counters in a vector register costs more moves than it saves.
$(call objects,daemon/profile/feed.c daemon/profile/pairing.c): XT_CFLAGS += -fno-tree-slp-vectorize
