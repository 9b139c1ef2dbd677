/* SPDX-License-Identifier: GPL-2.0 */
/* The probes that one client has in one process or in the kernel. Under that client's lock. */
#ifndef XTRACE_SET_H
#define XTRACE_SET_H

#include <linux/pid.h>
#include <linux/xarray.h>

#include "probe.h"

struct xt_set {
	u32 id;
	u32 client_id;
	struct mm_struct *mm; /* grabbed, so that no other process can get its address */
	bool file_wide;	      /* it covers every address space but @mm */
	struct xarray probes; /* by number; they stay when off, for their counts */
	/* Of kernel sets only, which have no @mm. */
	struct xt_ftrace *ftrace;
	struct pid *process;
	struct list_head link;
};

struct xt_change {
	u32 number;
	enum xtrace_level level;
	u8 captures;
	struct xt_hooks *hooks; /* NULL again once a probe has taken them */
	int refusal;		/* an errno: the change is not to be tried */
};

/* Without @pid, the set is file-wide. */
struct xt_set *xt_set_new(u32 client_id, struct pid *pid);

/* Of any kind. Not under the client's lock. */
void xt_set_free(struct xt_set *set);

/* The part that the kinds have in common. */
struct xt_set *xt_set_alloc(u32 client_id);
void xt_set_destroy(struct xt_set *set);

/* Wait for the handlers of all that has been unhooked. */
void xt_set_sync(const struct xt_set *set);

static inline bool xt_set_is_kernel(const struct xt_set *set)
{
	return set->ftrace;
}

enum xtrace_level xt_set_level(struct xt_set *set, u32 number);
u64 xt_set_calls(struct xt_set *set, u32 number);
int xt_set_throttle(struct xt_set *set, u32 number, enum xtrace_level ceiling);

/* Make @changes, whose numbers differ, and give each a result: 0 or a negative errno. */
void xt_set_apply(struct xt_set *set, struct xt_change *changes, unsigned int count, s32 *results);

#endif
