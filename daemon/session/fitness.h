/* SPDX-License-Identifier: GPL-2.0 */
/* Whether patching through the module gives a request what it wants from a process. */
#pragma once

#include "session/watch.h"

/* Judges the files that @watch has yet to cover. Fails, with the reason, if it does not. */
int fitness_check(const struct watch *watch, struct error *error);
