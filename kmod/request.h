/* SPDX-License-Identifier: GPL-2.0 */
/* Checks requests, and turns them into changes. Every refusal has an extended acknowledgement. */
#ifndef XTRACE_REQUEST_H
#define XTRACE_REQUEST_H

#include <net/genetlink.h>

#include "set.h"

#define XT_REFUSE(extack, err, attribute, message)               \
	({                                                       \
		NL_SET_ERR_MSG_ATTR(extack, attribute, message); \
		err;                                             \
	})

extern const struct nla_policy xt_probe_policy[XTRACE_PROBE_A_MAX + 1];

struct xt_batch {
	struct xt_change *changes;
	unsigned int count;
};

/* Policies let an attribute repeat. The types must have passed one. */
int xt_request_check_unique(const struct nlattr *first, int length, struct netlink_ext_ack *extack);

/*
 * Read an ARM request without changing @set. Release @batch after a failure too. For a kernel set,
 * hold the lock of the loads until then.
 */
int xt_batch_parse(struct xt_batch *batch, struct xt_set *set, struct genl_info *info);
void xt_batch_release(struct xt_batch *batch);

#endif
