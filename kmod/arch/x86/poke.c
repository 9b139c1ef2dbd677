// SPDX-License-Identifier: GPL-2.0
/*
 * One byte changes atomically at any alignment, so an instruction is switched by its first. While
 * the others change, that byte is one which keeps threads away from them: the original's, if they
 * are dead in it, or else a breakpoint.
 */
#include <asm/sync_core.h>
#include <asm/text-patching.h>
#include <linux/bsearch.h>
#include <linux/kdebug.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "poke.h"

#define ESCAPE_OPCODE 0x0f
#define JCC32_OPCODE 0x80
#define JCC_CONDITION 0x0f

/* Edits in progress, whose breakpoints threads may hit. */
struct window {
	struct list_head link;
	const struct mm_struct *mm;
	const struct xt_edit *edits;
	size_t count;
};

typedef void (*step_fn)(const struct xt_edit *edit);

const size_t xt_toggle_size = 1;

static DEFINE_RAW_SPINLOCK(windows_lock);
static LIST_HEAD(windows);

static bool needs_trap(const struct xt_edit *edit)
{
	return edit->from[0] != INT3_INSN_OPCODE &&
	       memcmp(edit->from + 1, edit->to + 1, edit->live - 1);
}

static void store(const struct xt_edit *edit, unsigned int index, u8 value)
{
	const unsigned long offset = offset_in_page(edit->address) + index;
	u8 *page = page_address(edit->pages[offset >> PAGE_SHIFT]);

	WRITE_ONCE(page[offset_in_page(offset)], value);
}

static void bar_entry(const struct xt_edit *edit)
{
	if (needs_trap(edit))
		store(edit, 0, INT3_INSN_OPCODE);
	else if (edit->restores)
		store(edit, 0, edit->to[0]);
}

static void write_rest(const struct xt_edit *edit)
{
	for (unsigned int i = 1; i < edit->size; i++) {
		if (edit->from[i] != edit->to[i])
			store(edit, i, edit->to[i]);
	}
}

static void write_first(const struct xt_edit *edit)
{
	store(edit, 0, edit->to[0]);
}

static const step_fn steps[] = { bar_entry, write_rest, write_first };

static void serialise(void *unused)
{
	sync_core();
}

void xt_poke_sync(struct mm_struct *mm)
{
	/* A CPU that joins the mask later loads CR3, which serialises it after our stores. */
	smp_mb();
	on_each_cpu_mask(mm_cpumask(mm), serialise, NULL, true);
}

unsigned int xt_poke(struct mm_struct *mm, const struct xt_edit *edits, size_t count)
{
	struct window window = { .mm = mm, .edits = edits, .count = count };

	/* A thread at a breakpoint spins until we are done, so it must not take our CPU. */
	preempt_disable();
	raw_spin_lock(&windows_lock);
	list_add(&window.link, &windows);
	raw_spin_unlock(&windows_lock);
	for (size_t step = 0; step < ARRAY_SIZE(steps); step++) {
		for (size_t i = 0; i < count; i++)
			steps[step](&edits[i]);
		xt_poke_sync(mm);
	}
	/* Interrupts are off from a trap to its notifier, so the last sync has waited for each. */
	raw_spin_lock(&windows_lock);
	list_del(&window.link);
	raw_spin_unlock(&windows_lock);
	preempt_enable();
	return ARRAY_SIZE(steps);
}

static int compare_address(const void *key, const void *item)
{
	const unsigned long address = *(const unsigned long *)key;
	const struct xt_edit *edit = item;

	return (address > edit->address) - (address < edit->address);
}

static bool is_our_trap(unsigned long address)
{
	const struct xt_edit *edit = NULL;
	const struct window *window;
	bool ours;

	raw_spin_lock(&windows_lock);
	list_for_each_entry(window, &windows, link) {
		if (window->mm == current->mm)
			edit = bsearch(&address, window->edits, window->count, sizeof(*edit),
				       compare_address);
	}
	ours = edit && needs_trap(edit);
	raw_spin_unlock(&windows_lock);
	return ours;
}

static int trapped(struct notifier_block *block, unsigned long event, void *data)
{
	struct pt_regs *regs = ((struct die_args *)data)->regs;

	if (event != DIE_INT3 || list_empty(&windows) || !regs || !user_mode(regs) ||
	    !is_our_trap(regs->ip - INT3_INSN_SIZE))
		return NOTIFY_DONE;
	regs->ip -= INT3_INSN_SIZE;
	return NOTIFY_STOP;
}

/* Ahead of uprobes, which claims every breakpoint of a process that has ever had one of its own. */
static struct notifier_block trap_notifier = { .notifier_call = trapped, .priority = INT_MAX };

bool xt_poke_is_trap(const u8 *code)
{
	return code[0] == INT3_INSN_OPCODE;
}

bool xt_poke_undo(const struct xtrace_patch *patch, const u8 *now, u8 *to)
{
	if (memcmp(now + 1, patch->new_bytes + 1, patch->size - 1))
		return false;
	memcpy(to, patch->old_bytes, patch->size);
	if (now[0] == patch->new_bytes[0] || now[0] == patch->old_bytes[0])
		return true;
	/* The breakpoint's owner will put the file's first byte back. */
	to[0] = INT3_INSN_OPCODE;
	return now[0] == INT3_INSN_OPCODE;
}

static bool is_first_byte(const struct xtrace_patch *patch, u8 byte)
{
	return byte == patch->old_bytes[0] || byte == patch->new_bytes[0];
}

/* Only its other bytes show that a patch which is switched off has not been restored. */
enum xt_toggle xt_poke_judge_toggle(const struct xtrace_patch *patch, const u8 *now, const u8 *to)
{
	const bool stands = is_first_byte(patch, now[0]) && is_first_byte(patch, to[0]) &&
			    !memcmp(now + 1, patch->new_bytes + 1, patch->size - 1) &&
			    memcmp(now + 1, patch->old_bytes + 1, patch->size - 1);

	return stands ? XT_TOGGLE_STANDING : XT_TOGGLE_FOREIGN;
}

const char *xt_poke_refusal(const struct xtrace_patch *patch)
{
	return NULL;
}

bool xt_poke_may_switch(unsigned long address, const u8 *now, const u8 *to, size_t size)
{
	return true;
}

void xt_poke_copy(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
}

/* The instruction cache follows stores by itself. */
void xt_poke_publish(const void *code, size_t size)
{
}

unsigned long xt_poke_old_target(const struct xtrace_patch *patch)
{
	const u8 *code = patch->old_bytes;
	unsigned int opcode_size;
	s32 distance;

	if (code[0] == JMP32_INSN_OPCODE || code[0] == CALL_INSN_OPCODE)
		opcode_size = 1;
	else if (code[0] == ESCAPE_OPCODE && (code[1] & ~JCC_CONDITION) == JCC32_OPCODE)
		opcode_size = 2;
	else if (patch->size == JMP32_INSN_SIZE && code[0] == patch->new_bytes[0])
		opcode_size = 1;
	else
		return 0;
	if (opcode_size + sizeof(distance) > patch->size)
		return 0;
	memcpy(&distance, code + opcode_size, sizeof(distance));
	return patch->address + opcode_size + sizeof(distance) + distance;
}

int xt_poke_init(void)
{
	return register_die_notifier(&trap_notifier);
}

void xt_poke_exit(void)
{
	unregister_die_notifier(&trap_notifier);
}
