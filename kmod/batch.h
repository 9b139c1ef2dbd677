/* SPDX-License-Identifier: GPL-2.0 */
/* The patches that a hold has staged, and their commit. */
#ifndef XTRACE_BATCH_H
#define XTRACE_BATCH_H

#include "hold.h"

int xt_batch_stage(struct xt_hold *hold, const struct nlattr *patches,
		   struct netlink_ext_ack *extack);

/* Returns the number of syncs. If a patch is at fault, @culprit points to it. */
int xt_batch_commit(struct xt_hold *hold, const struct xtrace_patch **culprit);

void xt_batch_drop(struct xt_hold *hold);

#endif
