// SPDX-License-Identifier: GPL-2.0
/*
 * An exception and a switch to a higher stack look alike until the overtaken call exits, so such
 * calls are kept. Only the newest one at a stack pointer can still be alive.
 */
#include <string.h>

#include "profile/internal.h"

/* One tail chain, which is mostly one frame. Their covered_before is relative while here. */
struct parked {
	TAILQ_ENTRY(parked) by_age;
	uint64_t parking;
	uint64_t caller_sp;
	struct parked *callee; /* only during parked_resume() */
	uint32_t count;
	struct frame frames[];
};

/* With its share of the map, which is at least a quarter full. */
static ssize_t cost(const struct parked *parked)
{
	return (ssize_t)(sizeof(*parked) + parked->count * sizeof(struct frame) +
			 4 * sizeof(struct map_entry));
}

static uint64_t parked_sp(const struct parked *parked)
{
	return word_sp(parked->frames[0].word);
}

static void drop(struct thread *thread, struct parked *parked)
{
	map_remove(&thread->parked, parked_sp(parked));
	TAILQ_REMOVE(&thread->parked_by_age, parked, by_age);
	thread->n_parked -= parked->count;
	thread_charge(thread, -cost(parked));
	free(parked);
}

void parked_drop(struct thread *thread, uint64_t sp)
{
	struct parked *parked = map_get(&thread->parked, sp);

	if (parked)
		drop(thread, parked);
}

void parked_drop_all(struct thread *thread)
{
	for (struct parked *parked = TAILQ_FIRST(&thread->parked_by_age), *next; parked;
	     parked = next) {
		next = TAILQ_NEXT(parked, by_age);
		drop(thread, parked);
	}
	map_clear(&thread->parked);
}

void parked_drop_unbound(struct thread *thread)
{
	for (struct parked *parked = TAILQ_FIRST(&thread->parked_by_age), *next; parked;
	     parked = next) {
		bool unbound = false;

		next = TAILQ_NEXT(parked, by_age);
		for (uint32_t i = 0; i < parked->count; i++)
			unbound |= frame_is_unbound(thread, &parked->frames[i]);
		if (unbound)
			drop(thread, parked);
	}
}

/* Switches between an absolute and a relative value, so that other stacks' calls do not count. */
static void rebase_covered(struct frame *frame)
{
	frame->covered_before = *frame->covered - frame->covered_before;
}

static void keep(struct thread *thread, const struct frame *chain, uint32_t count, uint64_t parking)
{
	struct parked *parked = malloc(sizeof(*parked) + count * sizeof(*chain));

	if (!parked || map_put(&thread->parked, word_sp(chain->word), parked) < 0) {
		free(parked);
		return;
	}
	parked->parking = parking;
	parked->caller_sp = word_sp(chain[-1].word);
	parked->callee = NULL;
	parked->count = count;
	memcpy(parked->frames, chain, count * sizeof(*chain));
	for (uint32_t i = 0; i < count; i++)
		rebase_covered(&parked->frames[i]);
	TAILQ_INSERT_TAIL(&thread->parked_by_age, parked, by_age);
	thread->n_parked += count;
	thread_charge(thread, cost(parked));
	for (struct parked *oldest = TAILQ_FIRST(&thread->parked_by_age), *next;
	     thread->n_parked > PARKED_MAX; oldest = next) {
		next = TAILQ_NEXT(oldest, by_age);
		drop(thread, oldest);
	}
}

void park_chain(struct thread *thread, uint64_t parking)
{
	const uint32_t count = thread->top->marks.link + 1;
	const struct frame *chain = thread->top - thread->top->marks.link;

	thread->top -= count;
	parked_drop(thread, word_sp(chain->word));
	if (chain->marks.ghost)
		return;
	for (uint32_t i = 0; i < count; i++)
		frame_tally(&chain[i])->unwound_calls++;
	keep(thread, chain, count, parking);
}

const struct frame *parked_at(const struct thread *thread, uint64_t sp)
{
	const struct parked *parked = map_get(&thread->parked, sp);

	return parked ? &parked->frames[parked->count - 1] : NULL;
}

/* The chain that was parked along with @parked as its caller, if that still fits on the stack. */
static struct parked *caller_of(const struct thread *thread, const struct parked *parked)
{
	struct parked *caller = map_get(&thread->parked, parked->caller_sp);

	if (!caller || caller->parking != parked->parking || caller->callee || caller == parked)
		return NULL;
	if (!thread_is_idle(thread) && sp_above(word_sp(thread->top->word), parked->caller_sp) <= 0)
		return NULL;
	return caller;
}

static void put_back(struct thread *thread, const struct parked *parked)
{
	for (uint32_t i = 0; i < parked->count; i++) {
		struct frame *frame = ++thread->top;

		*frame = parked->frames[i];
		frame->marks.resumed = true;
		rebase_covered(frame);
		frame_tally(frame)->unwound_calls--;
	}
}

bool parked_resume(struct thread *thread, uint64_t sp)
{
	struct parked *outermost = map_get(&thread->parked, sp);
	struct node *node;
	size_t count;
	bool fits;

	if (!outermost)
		return false;
	count = outermost->count;
	for (struct parked *caller; (caller = caller_of(thread, outermost)); outermost = caller) {
		caller->callee = outermost;
		count += caller->count;
	}
	/* Its parent was on another stack. */
	node = &thread->feed->profile->tree.nodes[outermost->frames[0].node];
	node->estimated |= node->parent != TREE_ROOT;
	fits = thread_reserve(thread, count);
	for (struct parked *parked = outermost, *callee; parked; parked = callee) {
		callee = parked->callee;
		if (fits)
			put_back(thread, parked);
		drop(thread, parked);
	}
	return fits;
}
