/* SPDX-License-Identifier: GPL-2.0 */
/* Changes instructions that other CPUs are running. Each processor has its own arch/NAME/poke.c. */
#ifndef XTRACE_POKE_H
#define XTRACE_POKE_H

#include <linux/mm_types.h>

#include <xtrace/patch.h>

struct xt_edit {
	unsigned long address;
	struct page *pages[2]; /* pinned; the second only if the bytes reach it */
	u8 size;
	u8 live;       /* as in struct xtrace_patch; @size if neither side is the original */
	bool restores; /* the original is @to, not @from */
	u8 from[XTRACE_PATCH_BYTES];
	u8 to[XTRACE_PATCH_BYTES];
};

/*
 * Make @edits, which are sorted and do not overlap, under the mmap write lock. It cannot fail.
 * Returns how often it has interrupted the CPUs.
 */
unsigned int xt_poke(struct mm_struct *mm, const struct xt_edit *edits, size_t count);

/* Interrupt the CPUs that may be running @mm, and have them fetch their instructions anew. */
void xt_poke_sync(struct mm_struct *mm);

/*
 * Whether @now is what @patch has made, even if another tracer's breakpoint has come, or come and
 * gone. If so, @to gets the bytes that undo it.
 */
bool xt_poke_undo(const struct xtrace_patch *patch, const u8 *now, u8 *to);

/* Whether @now is what @patch has made, switched on or off, and @first is one of those two ways. */
bool xt_poke_may_toggle(const struct xtrace_patch *patch, const u8 *now, u8 first);

/*
 * Where the old bytes of @patch branch to, or 0 if they are no direct, long branch. A jump that has
 * been switched off counts as one, if the patch keeps its first byte.
 */
unsigned long xt_poke_old_target(const struct xtrace_patch *patch);

bool xt_poke_is_trap(const u8 *code);

int xt_poke_init(void);
void xt_poke_exit(void);

#endif
