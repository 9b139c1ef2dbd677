// SPDX-License-Identifier: GPL-2.0
#include <linux/fs.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "restore.h"
#include "rewrite.h"

/* Each pass needs a fork that has outrun the one before. */
#define MAX_PASSES 1000
#define FIRST_ROOM 64

struct heirs {
	struct mm_struct **mms;
	size_t count, room;
};

long xt_restore_heir(struct mm_struct *mm, const struct xt_ledger *ledger)
{
	long result = xt_mm_enter(mm, true);

	if (result)
		return result == -ESRCH ? 0 : result;
	/* Fork wipes the anchor, so only a tracer of this very process can have set its pointer. */
	if (!xt_mm_is_held(mm) && !xt_region_arena_pointer(mm))
		result = xt_rewrite_restore(mm, ledger);
	xt_mm_leave(mm, true);
	return result;
}

/*
 * Take the address spaces that map @island at one instant; false if they do not fit. Each is kept
 * alive, so one that forks and exits is still seen to have been patched.
 */
static bool collect(struct heirs *heirs, struct address_space *island)
{
	struct rb_node *node;

	i_mmap_lock_read(island);
	for (node = rb_first_cached(&island->i_mmap); node && heirs->count < heirs->room;
	     node = rb_next(node)) {
		struct mm_struct *mm = rb_entry(node, struct vm_area_struct, shared.rb)->vm_mm;

		if (mmget_not_zero(mm))
			heirs->mms[heirs->count++] = mm;
	}
	i_mmap_unlock_read(island);
	return !node;
}

/* Returns whether another pass is needed. */
static bool restore_island(const struct xt_hold *hold, struct file *island, size_t *room, int *err)
{
	struct heirs heirs = {
		.mms = kvmalloc_array(*room, sizeof(*heirs.mms), GFP_KERNEL | __GFP_NOFAIL),
		.room = *room,
	};
	const bool whole = collect(&heirs, island->f_mapping);
	bool again = !whole;

	if (!whole)
		*room *= 4;
	for (size_t i = 0; i < heirs.count; i++) {
		const long result = whole && heirs.mms[i] != hold->space.mm ?
					    xt_restore_heir(heirs.mms[i], hold->ledger) :
					    0;

		again |= result > 0;
		if (result < 0 && !*err)
			*err = result;
		mmput(heirs.mms[i]);
	}
	kvfree(heirs.mms);
	return again;
}

static int restore_heirs(const struct xt_hold *hold)
{
	size_t room = FIRST_ROOM;
	int err = 0;

	for (int pass = 0; pass < MAX_PASSES; pass++) {
		bool again = false;

		for (unsigned int i = 0; i < hold->n_islands; i++)
			again |= restore_island(hold, hold->islands[i], &room, &err);
		if (!again)
			return err;
	}
	return -EAGAIN;
}

static int restore_own(const struct xt_hold *hold)
{
	struct mm_struct *mm = hold->space.mm;
	long result = xt_mm_enter(mm, true);
	unsigned long pointer;
	const u64 none = 0;
	int err = 0;

	if (result)
		return result == -ESRCH ? 0 : result;
	pointer = xt_region_arena_pointer(mm);
	if (pointer)
		err = xt_mm_write(mm, pointer, &none, sizeof(none), false);
	if (hold->ledger)
		result = xt_rewrite_restore(mm, hold->ledger);
	xt_mm_leave(mm, true);
	return result < 0 ? result : err;
}

int xt_restore_hold(const struct xt_hold *hold)
{
	/* A hold that has only looked must not switch off another daemon's tracing. */
	const int own_err = hold->has_arena || hold->has_patched ? restore_own(hold) : 0;
	const int heirs_err = hold->ledger ? restore_heirs(hold) : 0;

	return own_err ?: heirs_err;
}
