/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of <xtrace/netlink.h>. */
#ifndef XTRACE_FAMILY_H
#define XTRACE_FAMILY_H

#include <linux/skbuff.h>

/* A message with room for @size bytes of attributes, so that puts succeed. NULL without memory. */
struct sk_buff *xt_message_new(u32 port, u32 sequence, u8 command, size_t size);

int xt_family_init(void);
void xt_family_exit(void);

#endif
