/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the checkup share. */
#pragma once

#include "engine/checkup.h"

/* Each returns whether all is well, and says in @text what it saw. */
typedef bool check_fn(struct error *text);

#define FINE(text, ...) (error_format(text, "", __VA_ARGS__), true)
#define LACKING(text, remedy, ...) (error_format(text, remedy, __VA_ARGS__), false)

bool check_admin(struct error *text);
bool check_lockdown(struct error *text);
bool check_module(struct error *text);

/* Append the findings on kernel targets. Returns 0 or -ENOMEM. */
int checkup_kernel(struct findings *findings);
