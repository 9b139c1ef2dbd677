/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of <xtrace/netlink.h>. */
#ifndef XTRACE_FAMILY_H
#define XTRACE_FAMILY_H

#include <net/genetlink.h>

/* A message with room for @size bytes of attributes, so that puts succeed. NULL without memory. */
struct sk_buff *xt_message_new(u32 port, u32 sequence, u8 command, size_t size);

/* The same for the reply to a request. It is made before anything changes. */
struct sk_buff *xt_reply_new(struct genl_info *info, size_t size);
int xt_reply_send(struct sk_buff *reply, struct genl_info *info);

/* Whether kernel.kptr_restrict lets the sender of this request see the kernel's addresses. */
bool xt_may_show_addresses(void);

int xt_family_init(void);
void xt_family_exit(void);

#endif
