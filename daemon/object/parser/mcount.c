// SPDX-License-Identifier: GPL-2.0
/* Entry sites at the calls that -pg makes, with or without -mfentry and -mnop-mcount. */
#include <string.h>

#include "object/parser/debug.h"
#include "object/parser/embedded.h"
#include "object/parser/finder.h"
#include "object/parser/profiling.h"

/* All the inlined copies of one function, which share a row. */
struct copies {
	uint64_t address; /* of the first call; first, for compare_addresses() */
	struct embedded_call *calls;
	size_t count;
};

struct mcount {
	const struct binary *binary;
	struct addresses places;
	struct embedded_calls embedded; /* by address */
	struct embedded_calls grouped;	/* the same, by function and then by address */
	ARRAY(struct copies) inlined;	/* by address */
};

static int mcount_detect(const struct binary *binary, uint32_t *origins, UNUSED struct error *error)
{
	*origins = profiling_origins(binary);
	return 0;
}

/* Static functions of one name differ in where they are declared. */
static int compare_functions(const struct embedded_call *left, const struct embedded_call *right)
{
	if (left->line != right->line)
		return left->line < right->line ? -1 : 1;
	return strcmp(left->name, right->name) ?: strcmp(left->file ?: "", right->file ?: "");
}

static int compare_calls(const void *a, const void *b)
{
	return compare_functions(a, b) ?: compare_addresses(a, b);
}

static int group_copies(struct mcount *mcount)
{
	struct embedded_calls *grouped = &mcount->grouped;

	for (size_t i = 0; i < mcount->embedded.count; i++)
		if (ARRAY_PUSH(grouped, mcount->embedded.items[i]) < 0)
			return -ENOMEM;
	SORT(grouped, compare_calls);
	for (size_t first = 0, end = 0; first < grouped->count; first = end) {
		struct embedded_call *call = &grouped->items[first];

		while (end < grouped->count && compare_functions(call, &grouped->items[end]) == 0)
			end++;
		if (ARRAY_PUSH(&mcount->inlined,
			       (struct copies){ call->window.address, call, end - first }) < 0)
			return -ENOMEM;
	}
	SORT(&mcount->inlined, compare_addresses);
	return 0;
}

static int mcount_open(struct binary *binary, void **state, UNUSED struct extents *extents,
		       struct error *error)
{
	struct mcount *mcount = calloc(1, sizeof(*mcount));

	*state = mcount;
	if (!mcount || binary_read_relocations(binary) < 0 ||
	    profiling_find(binary, &mcount->places) < 0)
		return error_memory(error);
	mcount->binary = binary;
	/* A call to __fentry__ is added after all inlining. */
	if ((profiling_origins(binary) & ORIGIN_BIT(ORIGIN_MCOUNT)) &&
	    embedded_find(binary, debug_dwarf(binary), &mcount->places, &mcount->embedded) < 0)
		return error_memory(error);
	return group_copies(mcount) < 0 ? error_memory(error) : 0;
}

static int mcount_add_inlined(const void *state, struct catalog *catalog)
{
	const struct mcount *mcount = state;
	const size_t known = catalog->count;

	for (size_t i = 0; i < mcount->inlined.count; i++) {
		struct embedded_call *call = mcount->inlined.items[i].calls;
		const struct candidate candidate = { .address = call->window.address,
						     .size = call->window.size,
						     .names = &call->name,
						     .n_names = 1,
						     .file = call->file,
						     .line = call->line,
						     .inlined = true };
		const size_t at = first_at_or_after(catalog->items, known, sizeof(candidate),
						    candidate.address);

		/* An address stands for one function. */
		if ((at == known || catalog->items[at].address != candidate.address) &&
		    ARRAY_PUSH(catalog, candidate) < 0)
			return -ENOMEM;
	}
	if (catalog->count > known)
		SORT(catalog, compare_addresses);
	return 0;
}

static int plan_copies(const struct copies *copies, struct plan *plan)
{
	plan->origin = ORIGIN_MCOUNT;
	plan->obstacle = OBSTACLE_INLINED_CALL;
	plan->inlined = true;
	for (size_t i = 0; i < copies->count; i++) {
		const struct window *window = &copies->calls[i].window;
		/* It has no frame. This base keeps an engine from taking the site for a call's
		 * start. */
		const struct site site = { .address = window->address,
					   .trap_address = window->address,
					   .role = SITE_ENTRY,
					   .base = SITE_BASE_FP };

		if (ARRAY_PUSH(&plan->sites, site) < 0 || ARRAY_PUSH(&plan->windows, *window) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int reserve_embedded(const struct mcount *mcount, const struct hook_code *function,
			    struct plan *plan)
{
	const struct embedded_calls *calls = &mcount->embedded;
	const size_t end = FIRST_AT_OR_AFTER(calls, function->address + function->size);

	for (size_t i = FIRST_AT_OR_AFTER(calls, function->address); i < end; i++)
		if (ARRAY_PUSH(&plan->reserved, (struct extent){ calls->items[i].window.address,
								 calls->items[i].window.size }) < 0)
			return -ENOMEM;
	return 0;
}

/* Only the first call can be the function's own, and not if it came with inlined code. */
static bool find_own_call(const struct mcount *mcount, const struct hook_code *function,
			  struct window *window)
{
	const size_t at = FIRST_AT_OR_AFTER(&mcount->places, function->address);
	const size_t embedded = FIRST_AT_OR_AFTER(&mcount->embedded, function->address);

	if (at == mcount->places.count ||
	    mcount->places.items[at] - function->address >= function->size ||
	    mcount->binary->isa->hook->window(function, mcount->places.items[at], window) < 0)
		return false;
	return embedded == mcount->embedded.count ||
	       mcount->embedded.items[embedded].window.address > window->address;
}

static int mcount_plan(const void *state, const struct candidate *candidate, struct plan *plan)
{
	const struct mcount *mcount = state;
	const struct hook_code function =
		code_at(mcount->binary, candidate->address, candidate->size);
	struct window window;
	struct site site;

	if (candidate->inlined)
		return plan_copies(&mcount->inlined.items[FIRST_AT_OR_AFTER(&mcount->inlined,
									    function.address)],
				   plan);
	if (reserve_embedded(mcount, &function, plan) < 0)
		return -ENOMEM;
	if (!find_own_call(mcount, &function, &window) ||
	    mcount->binary->isa->hook->entry(&function, &window, &site) < 0)
		return 0;
	plan->origin = site.address == mcount->binary->isa->hook->skip_landing(&function) ?
			       ORIGIN_FENTRY :
			       ORIGIN_MCOUNT;
	plan->incomplete = true;
	return ARRAY_PUSH(&plan->sites, site) ?: ARRAY_PUSH(&plan->windows, window);
}

const struct finder mcount_finder = { .detect = mcount_detect,
				      .open = mcount_open,
				      .add_inlined = mcount_add_inlined,
				      .plan = mcount_plan };
