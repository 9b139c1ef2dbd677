/* SPDX-License-Identifier: GPL-2.0 */
/* The processor's cycle counter, by which the direct engine tells the time. */
#pragma once

#include <stdbool.h>

/* Whether the processor promises one rate, whatever its frequency and power state. */
bool counter_is_steady(void);
