/* SPDX-License-Identifier: GPL-2.0 */
/* Points in time as people write them, in the local time zone. All are nanoseconds since 1970. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Read "-2h", "1h30m ago", "2026-12-25 14:00", "14:00", "now", "today", "@1798207200" and the like.
 */
int moment_parse(const char *text, uint64_t now_ns, uint64_t *ns, struct error *error);

struct moment_text {
	char text[48];
};

struct moment_text moment_format(uint64_t ns);
