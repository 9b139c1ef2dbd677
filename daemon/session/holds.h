/* SPDX-License-Identifier: GPL-2.0 */
/* A watch's holds against its engine. Each call takes those from index @first on. */
#pragma once

#include "session/watch.h"

/* Change what @hold wants of its probe. holds_arm() brings that about. */
void hold_set_level(struct hold *hold, enum probe_level level);

/* Everything that must be in place before the first event: numbers, rows, bindings, baselines. */
int holds_prepare(struct watch *watch, size_t first, struct error *error);

int holds_arm(const struct watch *watch, size_t first, struct error *error);

/* Add the calls counted so far to the rows of @snapshot. */
int holds_add_calls(const struct watch *watch, size_t first, struct snapshot *snapshot);

/* Disarm and drop them, and move their counts to the results. */
int holds_release(struct watch *watch, size_t first, struct error *error);

/* Drop them without a word to the engine. */
void holds_drop(struct watch *watch, size_t first);
