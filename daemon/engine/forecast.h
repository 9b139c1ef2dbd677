/* SPDX-License-Identifier: GPL-2.0 */
/* What an engine would refuse, as far as that can be told without touching the process. */
#pragma once

#include "engine/engine.h"

/* Why the direct engine could not bring @function to @level, or NULL. */
const char *forecast_direct(const struct function *function, enum probe_level level);

/* The same for one of its ways in. */
const char *forecast_patch(const struct engine *engine, const struct function *function,
			   enum probe_level level);

/* The refusal that arming @probe would bring, or NULL. */
const char *forecast_refusal(const struct attachment *attachment, const struct probe *probe);
