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

/* Whether the patch of @record is in place, but unhooked. */
bool throttle_left_unhooked(struct text *text, const struct record *record);

/* Hook up the windows that its parent has left unhooked in a process, which must be held. */
void throttle_rehook(const struct residence *residence);
