/* SPDX-License-Identifier: GPL-2.0 */
/* Saying why a target has led to no probe. */
#pragma once

#include "session/watch.h"

/* Always fails, with the likeliest cause that @watch shows. */
int explain_miss(const struct watch *watch, const struct target *target, struct error *error);

/* Add to the remedy that a bare name may have been meant as a program's. */
void suggest_program(const struct target *target, struct error *error);

/* Note each pattern of @target that has matched nothing, though others have. */
void note_idle_patterns(struct results *results, const struct target *target);
