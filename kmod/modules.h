/* SPDX-License-Identifier: GPL-2.0 */
/* The commands about other modules: MODULE, GATE and ADMIT. */
#ifndef XTRACE_MODULES_H
#define XTRACE_MODULES_H

#include <net/genetlink.h>

#include <xtrace/netlink.h>

extern const struct nla_policy xt_module_policy[XTRACE_A_FIRST + 1];
extern const struct nla_policy xt_gate_policy[XTRACE_A_NAMES + 1];
extern const struct nla_policy xt_admit_policy[XTRACE_A_LOAD + 1];

int xt_do_module(struct sk_buff *request, struct genl_info *info);
int xt_do_gate(struct sk_buff *request, struct genl_info *info);
int xt_do_admit(struct sk_buff *request, struct genl_info *info);

#endif
