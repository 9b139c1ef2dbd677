// SPDX-License-Identifier: GPL-2.0
/*
 * An exclusive store fails if a trap, or perhaps any other access to memory, has come since its
 * load. The loop around them would then never end. Progress is promised only if the way from a
 * failed store back to the load is as bare, so that is kept clear too.
 */
#include <string.h>

#include "object/parser/plain/body.h"

#define EXCLUSIVE (TRAIT_LOAD_EXCLUSIVE | TRAIT_STORE_EXCLUSIVE | TRAIT_CLEAR_EXCLUSIVE)

/* The architecture makes that promise for a loop of no more instructions than this. */
#define RETRY_MAX 32

/* Distances are in instructions, and those beyond FAR count as that. */
enum {
	FAR = RETRY_MAX + 1,
	NO_WAY = UINT8_MAX
};

enum search {
	AFTER_LOAD,
	BEFORE_STORE,
	AFTER_STORE,
	BEFORE_LOAD,
	AFTER_LONE_LOAD, /* the other half of these is in another function, if anywhere */
	BEFORE_LONE_STORE,
	SEARCHES,
};

struct distances {
	uint8_t of[SEARCHES];
};

static bool relax(const struct body *body, struct distances *all, enum search search,
		  const struct instruction *from, const struct instruction *to)
{
	const struct instruction *first = body->instructions.items;
	const bool forward = search % 2 == AFTER_LOAD;
	const struct instruction *near = forward ? from : to, *far = forward ? to : from;
	uint8_t known, *sought;

	if (!to)
		return false;
	known = all[near - first].of[search];
	sought = &all[far - first].of[search];
	if (known == NO_WAY || (known && (near->traits & EXCLUSIVE)) ||
	    MIN(known + 1, FAR) >= *sought)
		return false;
	if ((search == AFTER_STORE || search == BEFORE_LOAD) && from->flow == FLOW_CALL)
		return false;
	*sought = (uint8_t)MIN(known + 1, FAR);
	return true;
}

/* Spread from the instructions at distance 0, as far as the next exclusive ones. */
static void spread(const struct body *body, struct distances *all, enum search search)
{
	const size_t count = body->instructions.count;

	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < count; i++) {
			const struct instruction *at =
				&body->instructions
					 .items[search % 2 == AFTER_LOAD ? i : count - 1 - i];

			if (!(at->marks & MARK_LIVE))
				continue;
			if (falls_through(at))
				changed |= relax(body, all, search, at, body_next(body, at));
			if (at->operand == OPERAND_CODE && at->flow != FLOW_CALL)
				changed |=
					relax(body, all, search, at, body_find(body, at->target));
		}
	}
}

static bool is_source(const struct instruction *at, const struct distances *own, enum search search)
{
	const bool loads = at->traits & TRAIT_LOAD_EXCLUSIVE;
	const bool stores = at->traits & TRAIT_STORE_EXCLUSIVE;

	if (search == AFTER_LONE_LOAD)
		return loads && own->of[BEFORE_STORE] == NO_WAY;
	if (search == BEFORE_LONE_STORE)
		return stores && own->of[AFTER_LOAD] == NO_WAY;
	return search == AFTER_LOAD || search == BEFORE_LOAD ? loads : stores;
}

static bool is_within(const uint8_t *of)
{
	return (of[AFTER_LOAD] != NO_WAY && of[BEFORE_STORE] != NO_WAY) ||
	       of[AFTER_STORE] + of[BEFORE_LOAD] <= RETRY_MAX || of[AFTER_LONE_LOAD] != NO_WAY ||
	       of[BEFORE_LONE_STORE] != NO_WAY;
}

int body_mark_exclusive(struct body *body)
{
	struct instruction *instructions = body->instructions.items;
	const size_t count = body->instructions.count;
	CLEANUP(free) struct distances *all = NULL;
	uint16_t traits = 0;

	for (size_t i = 0; i < count; i++)
		traits |= instructions[i].traits;
	if (!(traits & EXCLUSIVE))
		return 0;
	all = calloc(count, sizeof(*all));
	if (!all)
		return -ENOMEM;
	for (enum search search = 0; search < SEARCHES; search++) {
		for (size_t i = 0; i < count; i++)
			all[i].of[search] =
				(instructions[i].marks & MARK_LIVE) &&
						is_source(&instructions[i], &all[i], search) ?
					0 :
					NO_WAY;
		spread(body, all, search);
	}
	for (size_t i = 0; i < count; i++) {
		if (!is_within(all[i].of))
			continue;
		instructions[i].marks |= MARK_EXCLUSIVE;
		instructions[i].traits =
			(instructions[i].traits & ~TRAIT_EMULATED) | TRAIT_PINNED | TRAIT_NO_UPROBE;
	}
	return 0;
}
