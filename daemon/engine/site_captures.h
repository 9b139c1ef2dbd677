/* SPDX-License-Identifier: GPL-2.0 */
/* Which captures are sure to be true at the sites of a process's function. */
#pragma once

#include "engine/engine.h"

#define ARGUMENT_CAPTURES ((uint8_t)(CAPTURE_BIT(CAPTURE_ARGUMENTS) - 1))

/* Where an engine sees the registers. */
enum vantage {
	AT_SITES,
	AT_TRAPS, /* the sites' trap addresses */
};

/* Those of the wanted captures of @probe that can be had at its wanted level. */
uint8_t site_captures(const struct probe *probe, enum vantage vantage);
