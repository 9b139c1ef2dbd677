// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the code that a jump may replace. A function uses only its own bytes and the padding
 * after its own pieces, so no two functions can want the same byte.
 */
#include <string.h>

#include "arch/stub.h"
#include "object/parser/plain/body.h"

/* What makes one safe window worse than another, besides its bytes. */
enum cost {
	COST_SEVERAL = 16,   /* a thread can be inside the jump's bytes */
	COST_BRANCH = 16,    /* it runs when the site does not */
	COST_DETOUR = 24,    /* it has no site, and is there only for a hop */
	COST_FAULTS = 32,    /* a signal handler would see the stub's address */
	COST_TWO_PAGES = 64, /* the jump cannot be written at once */
	COST_CALL = 128,     /* the processor mispredicts the return */
};

/* The instructions from @first to @last move, and @size bytes are overwritten. */
struct choice {
	struct instruction *first, *last;
	size_t size;
	unsigned int cost;
};

struct search {
	const struct code_rules *rules;
	struct body *body;
	struct plan *plan;
	struct extents used; /* padding that is given out, which goes byte by byte */
};

static bool is_movable(const struct body *body, const struct instruction *at)
{
	return (at->marks & (MARK_LIVE | MARK_PINNED | MARK_GAP)) == MARK_LIVE &&
	       !(at->traits & TRAIT_PINNED) &&
	       !(at->flow == FLOW_CALL && body->layout->shadow_stack);
}

/* Whether @at can be in one window with the instruction before it. */
static bool joins_previous(const struct body *body, const struct instruction *at)
{
	return at < body_end(body) && !(at->marks & MARK_TARGET) &&
	       (at[-1].flow == FLOW_NEXT || at[-1].flow == FLOW_BRANCH) &&
	       (!body->unresolved || (at->marks & MARK_PROLOGUE)) && is_movable(body, at) &&
	       is_movable(body, at - 1);
}

static bool is_spare(const struct body *body, const struct instruction *at)
{
	return at < body_end(body) &&
	       (at->marks & (MARK_DEAD | MARK_TAKEN | MARK_PINNED)) == MARK_DEAD;
}

/* How many bytes of spare padding begin with @at. */
static size_t spare_from(const struct body *body, const struct instruction *at)
{
	size_t size = 0;

	for (; is_spare(body, at) && size < WINDOW_MAX; at++)
		size += at->length;
	return size;
}

static size_t code_size(const struct instruction *first, const struct instruction *last)
{
	return instruction_end(last) - first->address;
}

/* A boundary between larger pages is one between the smallest too. */
static bool spans_pages(const struct body *body, uint64_t address, size_t size)
{
	const uint32_t page = body_isa(body)->decode->rules->smallest_page;

	return address % page + size > page;
}

static unsigned int cost_of(const struct body *body, const struct choice *choice, size_t needed)
{
	const struct instruction *first = choice->first;
	unsigned int cost = (unsigned int)code_size(first, choice->last);

	if (first != choice->last && first->length < needed)
		cost += COST_SEVERAL;
	if (spans_pages(body, first->address, needed))
		cost += COST_TWO_PAGES;
	for (const struct instruction *at = first; at <= choice->last; at++) {
		cost += at->traits & TRAIT_FAULTS ? COST_FAULTS : 0;
		cost += at->flow == FLOW_CALL ? COST_CALL : 0;
		cost += at->flow == FLOW_BRANCH ? COST_BRANCH : 0;
	}
	return cost;
}

/* The shortest window of @needed bytes that begins with @first and holds @site. */
static bool grow(const struct body *body, struct instruction *first, struct instruction *site,
		 size_t needed, struct choice *choice)
{
	struct instruction *last = site;

	while (code_size(first, last) < needed && joins_previous(body, last + 1) &&
	       !(last[1].marks & MARK_TAKEN))
		last++;
	*choice = (struct choice){ first, last, MAX(code_size(first, last), needed), 0 };
	choice->cost = cost_of(body, choice, needed);
	return choice->size <= WINDOW_MAX &&
	       code_size(first, last) + spare_from(body, last + 1) >= needed;
}

static bool overlap(uint64_t address, uint64_t size, const struct extent *other)
{
	return address < other->address + other->size && other->address < address + size;
}

static bool is_unused(const struct search *search, uint64_t address, uint64_t size)
{
	for (size_t i = 0; i < search->used.count; i++)
		if (overlap(address, size, &search->used.items[i]))
			return false;
	return true;
}

/* The padding that a window overwrites may have gone to the hop of an earlier one. */
static bool has_its_padding(const struct search *search, const struct choice *choice)
{
	const size_t moved = code_size(choice->first, choice->last);

	return choice->size == moved ||
	       is_unused(search, instruction_end(choice->last), choice->size - moved);
}

static bool choose(const struct search *search, struct instruction *site, size_t needed,
		   struct choice *best)
{
	const struct body *body = search->body;
	bool found = false;

	if (!is_movable(body, site))
		return false;
	for (struct instruction *first = site;; first--) {
		struct choice choice;

		if (grow(body, first, site, needed, &choice) && has_its_padding(search, &choice) &&
		    (!found || choice.cost < best->cost)) {
			*best = choice;
			found = true;
		}
		if (code_size(first, site) >= 2 * needed || !joins_previous(body, first) ||
		    (first[-1].marks & MARK_TAKEN))
			return found;
	}
}

static void fill_window(struct body *body, const struct choice *choice, struct window *window)
{
	window->address = choice->first->address;
	window->kind = WINDOW_PLAIN;
	window->code_size = (uint8_t)code_size(choice->first, choice->last);
	window->size = (uint8_t)choice->size;
	memcpy(window->bytes, body_bytes(body, window->address), window->size);
	for (struct instruction *at = choice->first; at <= choice->last; at++)
		at->marks |= MARK_TAKEN;
}

static int add_window(struct search *search, const struct choice *choice, uint64_t hop)
{
	struct window window = { .hop = hop };

	fill_window(search->body, choice, &window);
	if (window.size > window.code_size &&
	    ARRAY_PUSH(&search->used, (struct extent){ window.address, window.size }) < 0)
		return -ENOMEM;
	if (hop && ARRAY_PUSH(&search->used, (struct extent){ hop, search->rules->jump_size }) < 0)
		return -ENOMEM;
	return ARRAY_PUSH(&search->plan->windows, window);
}

/* Let the window that ends shortly before @site go on to it. */
static bool extend_previous(struct search *search, struct instruction *site)
{
	struct instruction *at = site;

	while (!(at->marks & MARK_TAKEN) && code_size(at, site) < WINDOW_MAX &&
	       joins_previous(search->body, at))
		at--;
	for (size_t i = 0; (at->marks & MARK_TAKEN) && i < search->plan->windows.count; i++) {
		struct window *window = &search->plan->windows.items[i];
		struct choice choice = { body_find(search->body, window->address), site,
					 instruction_end(site) - window->address, 0 };
		size_t n_sites = 1; /* the entry can share its instruction with another */

		if (window->kind != WINDOW_PLAIN ||
		    window->address + window->code_size != instruction_end(at) ||
		    choice.size > WINDOW_MAX)
			continue;
		for (const struct instruction *in = choice.first; in <= site; in++)
			n_sites += (in->marks & MARK_SITE) != 0;
		if (n_sites > STUB_HITS_MAX)
			return false;
		fill_window(search->body, &choice, window);
		return true;
	}
	return false;
}

/* Hops fill a run of padding from its end, since a window may need its start. Returns 0 if none. */
static uint64_t find_hop(const struct search *search, const struct choice *choice)
{
	const struct extent own = { choice->first->address, choice->size };
	const uint64_t from = own.address + search->rules->short_jump_size;
	const uint64_t lowest = from - MIN(from, search->rules->short_reach);
	const struct body *body = search->body;
	const size_t size = search->rules->jump_size;

	for (size_t i = FIRST_AT_OR_AFTER(&body->instructions, from + search->rules->short_reach);
	     i-- > 0 && instruction_end(&body->instructions.items[i]) > lowest;) {
		const struct instruction *at = &body->instructions.items[i];
		const uint64_t end = at->address + spare_from(body, at);

		for (uint64_t hop = instruction_end(at); is_spare(body, at) && hop-- > at->address;)
			if (hop + size <= end && hop >= lowest &&
			    hop < from + search->rules->short_reach && !overlap(hop, size, &own) &&
			    is_unused(search, hop, size))
				return hop;
	}
	return 0;
}

static int cover(struct search *search, const struct site *site, bool may_hop)
{
	struct instruction *at = body_find(search->body, site->address);
	struct choice choice;
	uint64_t hop;

	if (!at || (at->marks & MARK_TAKEN))
		return 0;
	if (choose(search, at, search->rules->jump_size, &choice))
		return add_window(search, &choice, 0);
	if (extend_previous(search, at) || !may_hop ||
	    !choose(search, at, search->rules->short_jump_size, &choice))
		return 0;
	hop = find_hop(search, &choice);
	return hop ? add_window(search, &choice, hop) : 0;
}

/* A window whose own jump makes room for a hop in the code that it moves. */
struct donor {
	struct choice choice;
	struct window *window; /* NULL if it is a new one */
	uint64_t hop;
};

static struct window *window_at(const struct plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->windows.count; i++)
		if (plan->windows.items[i].address == address)
			return &plan->windows.items[i];
	return NULL;
}

/* The shortest donor for @guest that begins with @first: the window that is there, or a new one. */
static bool grow_donor(const struct search *search, struct instruction *first,
		       const struct choice *guest, struct donor *donor)
{
	const uint64_t from = guest->first->address + search->rules->short_jump_size;
	const struct extent guest_bytes = { guest->first->address, guest->size };
	struct window *window = window_at(search->plan, first->address);
	const size_t jump = search->rules->jump_size, lent = (window ? window->lent : 0) + jump;
	const uint64_t hop = first->address + lent;
	const struct body *body = search->body;
	struct instruction *last = first;

	if (!is_movable(body, first) || lent > LENT_MAX ||
	    hop + search->rules->short_reach < from || hop >= from + search->rules->short_reach)
		return false;
	if (window ? window->kind != WINDOW_PLAIN || window->hop ||
			     window->size != window->code_size :
		     first->marks & (MARK_TAKEN | MARK_SITE))
		return false;
	if (window)
		last = body_find(body, window->address + window->code_size - 1);
	while (code_size(first, last) < jump + lent && joins_previous(body, last + 1) &&
	       !(last[1].marks & (MARK_TAKEN | MARK_SITE)))
		last++;
	*donor = (struct donor){ { first, last, code_size(first, last), 0 }, window, hop };
	donor->choice.cost = cost_of(body, &donor->choice, jump) + (window ? 0 : COST_DETOUR) +
			     (spans_pages(body, hop, jump) ? COST_TWO_PAGES : 0);
	return donor->choice.size >= jump + lent && donor->choice.size <= WINDOW_MAX &&
	       !overlap(first->address, donor->choice.size, &guest_bytes);
}

static bool find_donor(const struct search *search, const struct choice *guest, struct donor *best)
{
	const uint64_t at = guest->first->address, reach = search->rules->short_reach + WINDOW_MAX;
	const struct body *body = search->body;
	struct instruction *first = body->instructions.items +
				    FIRST_AT_OR_AFTER(&body->instructions, at - MIN(at, reach));
	bool found = false;

	for (; first < body_end(body) && first->address < at + reach; first++) {
		struct donor donor;

		if (grow_donor(search, first, guest, &donor) &&
		    (!found || donor.choice.cost < best->choice.cost)) {
			*best = donor;
			found = true;
		}
	}
	return found;
}

static int cover_by_donor(struct search *search, const struct site *site)
{
	struct instruction *at = body_find(search->body, site->address);
	struct choice choice;
	struct donor donor;

	if (!at || (at->marks & MARK_TAKEN) ||
	    !choose(search, at, search->rules->short_jump_size, &choice) ||
	    !find_donor(search, &choice, &donor))
		return 0;
	if (!donor.window) {
		if (ARRAY_PUSH(&search->plan->windows, (struct window){}) < 0)
			return -ENOMEM;
		donor.window = &search->plan->windows.items[search->plan->windows.count - 1];
	}
	fill_window(search->body, &donor.choice, donor.window);
	donor.window->lent += search->rules->jump_size;
	return add_window(search, &choice, donor.hop);
}

/* No label can lie before the last step that builds the frame. */
static void mark_prologue(struct body *body)
{
	struct instruction *first = body_find(body, body->function->address), *marked = first;

	for (struct instruction *at = first;
	     at < body_end(body) && at->flow == FLOW_NEXT && code_size(first, at) <= WINDOW_MAX &&
	     (at == first || !(at->marks & MARK_TARGET));
	     at++)
		for (; (at->traits & TRAIT_FRAME) && marked <= at; marked++)
			marked->marks |= MARK_PROLOGUE;
}

static void mark_given(struct body *body, const struct plan *plan)
{
	for (size_t i = 0; i < plan->windows.count; i++) {
		const struct window *window = &plan->windows.items[i];

		body_mark_range(body, window->address, window->size, MARK_TAKEN | MARK_PINNED);
		if (window->hop)
			body_mark_range(body, window->hop, body_isa(body)->decode->rules->jump_size,
					MARK_PINNED);
	}
	for (size_t i = 0; i < plan->reserved.count; i++)
		body_mark_range(body, plan->reserved.items[i].address, plan->reserved.items[i].size,
				MARK_PINNED);
}

static enum site_hindrance hindrance_at(const struct body *body, const struct instruction *at)
{
	if (!at || (at->marks & MARK_TAKEN))
		return HINDRANCE_NONE;
	if (!is_movable(body, at))
		return HINDRANCE_PINNED;
	return body->unresolved ? HINDRANCE_UNRESOLVED : HINDRANCE_NO_ROOM;
}

int body_add_windows(struct body *body, struct plan *plan)
{
	struct search search = { .body = body,
				 .rules = body_isa(body)->decode->rules,
				 .plan = plan };
	struct site *sites = plan->sites.items;
	int r = 0;

	mark_given(body, plan);
	mark_prologue(body);
	/* What counting needs chooses first. Other hops get what the long jumps leave. */
	for (size_t i = 0; r == 0 && i < plan->sites.count; i++)
		r = cover(&search, &sites[i], i == 0 || sites[i].role == SITE_LOOP);
	for (size_t i = 0; r == 0 && i < plan->sites.count; i++)
		r = cover(&search, &sites[i], true);
	for (size_t i = 0; r == 0 && i < plan->sites.count; i++)
		r = cover_by_donor(&search, &sites[i]);
	for (size_t i = 0; i < plan->sites.count; i++)
		sites[i].hindrance = hindrance_at(body, body_find(body, sites[i].address));
	free(search.used.items);
	return r;
}
