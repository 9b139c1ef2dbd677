/* SPDX-License-Identifier: GPL-2.0 */
/* The processes that an engine or a way of seeing exits would harm. */
#pragma once

#include "session/spec.h"
#include "session/tracee.h"

int safety_check(const struct tracee *tracee, const struct spec *spec, struct error *error);
