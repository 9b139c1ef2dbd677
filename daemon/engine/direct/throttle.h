/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Holding patches back while threads run through them. Each step is one toggle, after which the
 * code is sound: at a window, which *unhooks* it from its stub, or at a switch in the stub.
 */
#pragma once

#include "engine/direct/way.h"

/* Whether a toggle meant for the code of @image can never land in other memory. */
bool throttle_may_unhook(const struct residence *residence, const struct image *image);

/* Bring @probe to @throttle, or leave it as it was. */
void throttle_probe(const struct residence *residence, struct probe *probe, enum throttle throttle);

/*
 * Hook up the windows that a parent or a dead daemon has left unhooked. The process must be held,
 * unless the way guards toggles.
 */
void throttle_rehook(const struct residence *residence);
