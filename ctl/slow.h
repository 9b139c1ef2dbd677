/* SPDX-License-Identifier: GPL-2.0 */
#pragma once

#include "rows.h"

/* The slowest calls with their timelines, or why there is none. Returns 0 or -ENOMEM. */
int print_slow(struct rows *rows);
