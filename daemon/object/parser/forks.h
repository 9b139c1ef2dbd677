/* SPDX-License-Identifier: GPL-2.0 */
/* The fork server. */
#pragma once

/*
 * Serve the daemon until it hangs up, and exit. Returns only in each child, which is confined and
 * has no descriptors but those of object/protocol.h.
 */
void forks_serve(void);
