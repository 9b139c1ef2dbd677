/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of <xtrace/patch.h>. */
#ifndef XTRACE_PATCHING_H
#define XTRACE_PATCHING_H

#include <net/genetlink.h>

#include <xtrace/netlink.h>

#include "client.h"

extern const struct nla_policy xt_hold_policy[XTRACE_A_PIDFD + 1];
extern const struct nla_policy xt_threads_policy[XTRACE_A_HOLD + 1];
extern const struct nla_policy xt_map_policy[XTRACE_A_ADDRESS + 1];
extern const struct nla_policy xt_unmap_policy[XTRACE_A_ADDRESS + 1];
extern const struct nla_policy xt_stage_policy[XTRACE_A_PATCHES + 1];
extern const struct nla_policy xt_held_policy[XTRACE_A_HOLD + 1];

int xt_do_hold(struct sk_buff *request, struct genl_info *info);

/* Every command that names a hold. */
int xt_do_held(struct sk_buff *request, struct genl_info *info);

/* End the holds of a client whose socket has closed. */
void xt_patching_close(struct xt_client *client);

#endif
