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

/* Why @patch cannot be made or undone under running threads, or NULL. */
const char *xt_poke_refusal(const struct xtrace_patch *patch);

/*
 * Make @edits, which are sorted and do not overlap, under the mmap write lock. It cannot fail.
 * Returns how often it has interrupted the CPUs.
 */
unsigned int xt_poke(struct mm_struct *mm, const struct xt_edit *edits, size_t count);

/* Interrupt the CPUs that may be running @mm, and have them fetch their instructions anew. */
void xt_poke_sync(struct mm_struct *mm);

/*
 * Whether @now is what @patch has made, even if another tracer's breakpoint has come, or come and
 * gone. If so, @to gets the bytes that undo it. False too if nothing of the patch is left to undo.
 */
bool xt_poke_undo(const struct xtrace_patch *patch, const u8 *now, u8 *to);

/* So many bytes at the start of a patch switch it off and on. */
extern const size_t xt_toggle_size;

enum xt_toggle {
	XT_TOGGLE_FOREIGN,  /* the code or the toggle is not the patch's */
	XT_TOGGLE_STANDING, /* the code shows that the patch is there */
	XT_TOGGLE_ORIGINAL, /* it looks the same whether the patch is switched off or has gone */
};

/* What it would mean to store the toggle @to at @patch, where the code is @now. */
enum xt_toggle xt_poke_judge_toggle(const struct xtrace_patch *patch, const u8 *now, const u8 *to);

/* Whether a stub that threads may be in can take @to, which is no more than a toggle, for @now. */
bool xt_poke_may_switch(unsigned long address, const u8 *now, const u8 *to, size_t size);

/* Write code, through the kernel's mapping of it. A toggle is one store. */
void xt_poke_copy(void *to, const void *from, size_t size);

/* After that: a CPU that fetches these bytes anew gets what has been written. */
void xt_poke_publish(const void *code, size_t size);

/*
 * Where the old bytes of @patch branch to, or 0 if they are no direct, long branch. A jump that has
 * been switched off counts as one, if the patch keeps its first byte.
 */
unsigned long xt_poke_old_target(const struct xtrace_patch *patch);

bool xt_poke_is_trap(const u8 *code);

int xt_poke_init(void);
void xt_poke_exit(void);

#endif
