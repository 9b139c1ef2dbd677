/* SPDX-License-Identifier: GPL-2.0 */
/* A client's claim on an address space, and what it has changed there. */
#ifndef XTRACE_HOLD_H
#define XTRACE_HOLD_H

#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/workqueue.h>

#include "ledger.h"
#include "region.h"

/* Its client's holds_lock guards it. What other holds read also changes under a global lock. */
struct xt_hold {
	struct kref users;
	struct list_head link;
	u64 serial;
	struct xt_space space;
	struct xt_ledger *ledger; /* NULL until it has patched; others read it */

	/* Those of the process, whoever has mapped them. Others read them. */
	struct file **islands;
	unsigned int n_islands;

	struct xt_region *regions; /* that this hold has made */
	unsigned int n_regions;
	bool has_arena, has_patched;

	struct xtrace_patch *staged;
	size_t n_staged, staged_room;

	/* Set before the restoration takes the mmap lock: no write under that comes after it. */
	bool is_over;
	struct work_struct ending;
	struct completion ended;
	int end_err;
};

/* Takes back what the process has inherited from other holds. */
struct xt_hold *xt_hold_new(struct pid *pid, struct netlink_ext_ack *extack);

/* Start to restore and end @hold. The caller keeps its reference, to wait with or to put. */
void xt_hold_end(struct xt_hold *hold);
void xt_hold_put(struct xt_hold *hold);

/* Whether some hold has @mm. */
bool xt_mm_is_held(const struct mm_struct *mm);

/* A reference to its ledger, or NULL. It needs no client's lock. */
struct xt_ledger *xt_hold_ledger(const struct xt_hold *hold);

int xt_hold_map(struct xt_hold *hold, struct xt_region *region, struct file *file,
		struct netlink_ext_ack *extack);
int xt_hold_unmap(struct xt_hold *hold, unsigned long address, struct netlink_ext_ack *extack);

/* Takes over the reference. */
void xt_hold_set_ledger(struct xt_hold *hold, struct xt_ledger *ledger);

int xt_holds_init(void);
void xt_holds_exit(void);

#endif
