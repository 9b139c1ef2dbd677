/* SPDX-License-Identifier: GPL-2.0 */
/* Between the watches of a tracee and its governor. All of it needs the tracee's lock. */
#pragma once

#include "session/watch.h"

/* Before @watch arms anything: have a governor ready, if it has a budget. */
int budget_prepare(struct watch *watch, struct error *error);

/* Around any change of a tracee's probes or watches. */
void budget_halt(const struct tracee *tracee);
void budget_resume(struct tracee *tracee);

/* Take where its probe stands now as the start of @hold. */
void budget_begin_hold(struct hold *hold);

/* Mark @row with how far @hold has been stepped down, and return its estimated calls. */
uint64_t budget_account_hold(const struct hold *hold, struct snapshot_function *row);

/* Add what a watch with a budget has cost to @snapshot. */
void budget_account_watch(const struct watch *watch, struct snapshot *snapshot);

/* What @calls of a hold without a budget have cost. */
double budget_price_hold(const struct watch *watch, const struct hold *hold, uint64_t calls);
