/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of <xtrace/netlink.h>. */
#ifndef XTRACE_FAMILY_H
#define XTRACE_FAMILY_H

int xt_family_init(void);
void xt_family_exit(void);

#endif
