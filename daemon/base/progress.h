/* SPDX-License-Identifier: GPL-2.0 */
/* What the control thread is busy with, for the client that waits. Any thread may call. */
#pragma once

#include "base/macro.h"

struct progress {
	char text[256]; /* "reading libc.so.6"; empty before the first step */
};

void progress_step(const char *format, ...) PRINTF(1, 2);
void progress_clear(void);
struct progress progress_get(void);
