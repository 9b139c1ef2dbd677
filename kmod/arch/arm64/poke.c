// SPDX-License-Identifier: GPL-2.0
/*
 * A CPU that runs an instruction while another changes it gets the old one or the new one only if
 * both are in a small set, and the change is one aligned store. Anything else is unpredictable, so
 * it is refused. An emulator forgives all that this file takes care of:
 *
 * - Instructions are not fetched through the data cache. Each store is followed by a cleaning of
 *   that and an invalidation of the instruction cache, which are broadcast and waited for.
 * - A CPU may still have fetched ahead. So every CPU passes an ISB before a branch to new code
 *   appears, and another before the change is reported as done.
 * - Stores go through the kernel's own mapping of the page. That is neither execute-only nor
 *   guarded by BTI, and its accesses are not checked against MTE tags. BTI lets a direct branch
 *   land anywhere, and a landing pad is never replaced, since it is not in the set.
 * - Pinning a page of a file makes the process's own copy. The kernel breaks the old mapping first,
 *   and brings the caches up to date as it maps the copy: to a thread, the same code goes on.
 */
#include <asm/cacheflush.h>
#include <asm/insn.h>
#include <linux/cpuhotplug.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "poke.h"

#define NOP_INSN 0xd503201f
#define ISB_MASK 0xfffff0ff
#define ISB_INSN 0xd50330df
#define BRANCH_SIGN_BIT 25
#define UNWRITTEN 0 /* permanently undefined, so no thread runs it */
#define SYNCS 2

#define CACHE_POLICY GENMASK(15, 14) /* of CTR_EL0 */
#define CACHE_POLICY_PHYSICAL CACHE_POLICY

const size_t xt_toggle_size = AARCH64_INSN_SIZE;

/* Whether any CPU may cache an instruction under each of its virtual addresses. */
static bool has_aliases;
static enum cpuhp_state hotplug_state;

/* Instructions are little-endian, whatever data is. */
static u32 instruction(const void *bytes)
{
	__le32 word;

	memcpy(&word, bytes, sizeof(word));
	return le32_to_cpu(word);
}

static bool is_branch(u32 insn)
{
	return aarch64_insn_is_b(insn) || aarch64_insn_is_bl(insn);
}

static bool is_in_set(const void *bytes)
{
	const u32 insn = instruction(bytes);

	return is_branch(insn) || insn == NOP_INSN || (insn & ISB_MASK) == ISB_INSN ||
	       aarch64_insn_is_brk(insn) || aarch64_insn_is_svc(insn) ||
	       aarch64_insn_is_hvc(insn) || aarch64_insn_is_smc(insn);
}

static bool is_one_instruction(unsigned long address, size_t size)
{
	return size == AARCH64_INSN_SIZE && IS_ALIGNED(address, AARCH64_INSN_SIZE);
}

/* Each edit and toggle goes between the sides of patches that have passed this. */
const char *xt_poke_refusal(const struct xtrace_patch *patch)
{
	if (!is_one_instruction(patch->address, patch->size) || patch->live != patch->size)
		return "a patch is not one aligned instruction";
	if (!is_in_set(patch->old_bytes) || !is_in_set(patch->new_bytes))
		return "only B, BL, NOP, BRK, SVC, HVC, SMC and ISB can be swapped under running threads";
	return NULL;
}

bool xt_poke_may_switch(unsigned long address, const u8 *now, const u8 *to, size_t size)
{
	if (!is_one_instruction(address, size))
		return false;
	return instruction(now) == UNWRITTEN || instruction(now) == instruction(to) ||
	       (is_in_set(now) && is_in_set(to));
}

/* memcpy() may write a word in parts. Here each gets one store, and none if it stays the same. */
void xt_poke_copy(void *to, const void *from, size_t size)
{
	while (size) {
		u32 *place = PTR_ALIGN_DOWN(to, sizeof(*place));
		const size_t skipped = to - (void *)place;
		const size_t part = min(size, sizeof(*place) - skipped);
		const u32 old = READ_ONCE(*place);
		u32 word = old;

		memcpy((u8 *)&word + skipped, from, part);
		if (word != old)
			WRITE_ONCE(*place, word);
		to += part;
		from += part;
		size -= part;
	}
}

static void clean_and_invalidate(const void *code, size_t size)
{
	caches_clean_inval_pou((unsigned long)code, (unsigned long)code + size);
}

/* An invalidation by the kernel's address can miss a line that was filled by the process's. */
static void invalidate_aliases(void)
{
	if (READ_ONCE(has_aliases))
		icache_inval_all_pou();
}

void xt_poke_publish(const void *code, size_t size)
{
	clean_and_invalidate(code, size);
	invalidate_aliases();
}

static void synchronise(void *mm)
{
	/* As a context switch would, which is the only other time that the kernel looks. */
	if (current->mm == mm && !(current->flags & PF_KTHREAD))
		WRITE_ONCE(*task_user_tls(current), read_sysreg(tpidr_el0));
	isb();
}

void xt_poke_sync(struct mm_struct *mm)
{
	/* arm64 keeps no mm_cpumask(). A CPU that comes on line later has fetched nothing yet. */
	smp_mb();
	on_each_cpu(synchronise, mm, true);
}

/*
 * The caches are maintained whether or not the page is executable now: the kernel takes it to be
 * clean, and would not do so again at an mprotect().
 */
unsigned int xt_poke(struct mm_struct *mm, const struct xt_edit *edits, size_t count)
{
	xt_poke_sync(mm);
	for (const struct xt_edit *edit = edits; edit < edits + count; edit++) {
		void *code = page_address(edit->pages[0]) + offset_in_page(edit->address);

		xt_poke_copy(code, edit->to, AARCH64_INSN_SIZE);
		clean_and_invalidate(code, AARCH64_INSN_SIZE);
		cond_resched();
	}
	invalidate_aliases();
	xt_poke_sync(mm);
	return SYNCS;
}

bool xt_poke_is_trap(const u8 *code)
{
	return aarch64_insn_is_brk(instruction(code));
}

/*
 * Another tracer's breakpoint covers all of a patch, and is left alone. A uprobe then puts back the
 * file's instruction, and a debugger our branch, whose stub stays.
 */
bool xt_poke_undo(const struct xtrace_patch *patch, const u8 *now, u8 *to)
{
	memcpy(to, patch->old_bytes, AARCH64_INSN_SIZE);
	return instruction(now) == instruction(patch->new_bytes);
}

static bool is_a_side(const struct xtrace_patch *patch, const u8 *code)
{
	return instruction(code) == instruction(patch->old_bytes) ||
	       instruction(code) == instruction(patch->new_bytes);
}

enum xt_toggle xt_poke_judge_toggle(const struct xtrace_patch *patch, const u8 *now, const u8 *to)
{
	if (!is_a_side(patch, now) || !is_a_side(patch, to))
		return XT_TOGGLE_FOREIGN;
	return instruction(now) == instruction(patch->new_bytes) ? XT_TOGGLE_STANDING :
								   XT_TOGGLE_ORIGINAL;
}

unsigned long xt_poke_old_target(const struct xtrace_patch *patch)
{
	const u32 insn = instruction(patch->old_bytes);

	if (!is_branch(insn))
		return 0;
	return patch->address + sign_extend64(insn, BRANCH_SIGN_BIT) * AARCH64_INSN_SIZE;
}

/* The kernel's own verdict is not exported. Cores differ, so each is asked before it runs tasks. */
static int look_at_cache(unsigned int cpu)
{
	if ((read_cpuid_cachetype() & CACHE_POLICY) != CACHE_POLICY_PHYSICAL)
		WRITE_ONCE(has_aliases, true);
	return 0;
}

int xt_poke_init(void)
{
	const int result =
		cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "xtrace:online", look_at_cache, NULL);

	if (result < 0)
		return result;
	hotplug_state = result;
	return 0;
}

void xt_poke_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
}
