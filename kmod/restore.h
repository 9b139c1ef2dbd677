/* SPDX-License-Identifier: GPL-2.0 */
/* Undoes a hold's patches, in its process and in those that have inherited them. */
#ifndef XTRACE_RESTORE_H
#define XTRACE_RESTORE_H

#include "hold.h"

/* Restore @mm, unless something traces it. Returns at how many addresses, or an error. */
long xt_restore_heir(struct mm_struct *mm, const struct xt_ledger *ledger);

/* It goes on after an error, and returns the first. */
int xt_restore_hold(const struct xt_hold *hold);

#endif
