/* SPDX-License-Identifier: GPL-2.0 */
/* The processor's cycle counter, by which the direct engine tells the time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the processor promises one rate, whatever its frequency and power state. */
bool counter_is_steady(void);

/* Its ticks in a second, or 0 if the processor does not say. */
uint64_t counter_frequency(void);
