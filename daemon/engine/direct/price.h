/* SPDX-License-Identifier: GPL-2.0 */
/* What stubs cost on this host, found by running real ones in the daemon. */
#pragma once

#include "engine/engine.h"

/* @may_unhook is as from throttle_may_unhook(). Any thread may call this. */
struct price price_of(const struct probe *probe, bool may_unhook);
