/* SPDX-License-Identifier: GPL-2.0 */
/* The processes that an engine or a way of seeing exits would harm. */
#pragma once

#include "session/results.h"
#include "session/spec.h"
#include "session/tracee.h"

/* Fails where harm is certain, and adds a note to @results where it is possible. */
int safety_check(const struct tracee *tracee, const struct spec *spec, struct results *results,
		 struct error *error);
