/* SPDX-License-Identifier: GPL-2.0 */
/* Per-interval profiles in SQLite, under the state directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct history_settings {
	bool enabled;
	uint64_t interval_ns;
	uint64_t max_age_ns;
	uint64_t max_bytes;
};
