// SPDX-License-Identifier: GPL-2.0
#include "object/kernel/sleds.h"

#include <errno.h>
#include <stdlib.h>
#include <xtrace/netlink.h>

#include "object/parser/binary.h"
#include "object/parser/sleds.h"

struct sleds {
	struct xtrace_sled *items; /* by function, then by address */
	size_t count;
	size_t capacity;
};

static int compare_functions(const void *a, const void *b)
{
	const struct xtrace_sled *left = a, *right = b;

	return compare_addresses(&left->function, &right->function);
}

static int compare_by_function(const void *a, const void *b)
{
	return compare_functions(a, b) ?: compare_addresses(a, b);
}

/*
 * A jump to a retpoline passes for one to a function, so its callee is not shown beneath the
 * caller. Were such jumps unknown, the next call after one to untraced code would be taken for the
 * callee.
 */
static int resolve_tail(const struct jump *jump, struct sled_function *function, struct site *site)
{
	size_t at = 0;

	if (jump->form != JUMP_DIRECT)
		return 0;
	while (at < function->tails.count && function->tails.items[at].address != jump->target)
		at++;
	if (at > UINT16_MAX)
		return 0;
	site->role = SITE_TAIL;
	site->tail = (uint16_t)at;
	if (at < function->tails.count)
		return 0;
	return ARRAY_PUSH(&function->tails, (struct tail_target){ .address = jump->target });
}

/* -EILSEQ if the bytes are not what they must be. */
static int add_site(const struct xtrace_sled *sled, struct sled_function *function)
{
	const struct listed_sled listed = { .function = sled->function,
					    .address = sled->address,
					    .kind = sled->kind };
	struct window window;
	struct site site;
	struct jump jump;
	int r = sled_read(native_isa, &listed, sled->bytes, sizeof(sled->bytes), &site, &window,
			  &jump);

	if (r == 0 && site.role == SITE_TAIL_UNKNOWN)
		r = resolve_tail(&jump, function, &site);
	return r ?: ARRAY_PUSH(&function->sites, site);
}

/* Of the sleds from @first to @end. -EILSEQ unless just one is an entry, and that is intact. */
static int read_function(const struct xtrace_sled *first, const struct xtrace_sled *end,
			 struct sled_function *function)
{
	int r = 0;

	for (const struct xtrace_sled *sled = first; r == 0 && sled < end; sled++)
		r = sled_kind_is_entry(sled->kind) ? add_site(sled, function) : 0;
	if (r < 0 || function->sites.count != 1)
		return r ?: -EILSEQ;
	for (const struct xtrace_sled *sled = first; r == 0 && sled < end; sled++)
		r = sled_kind_is_entry(sled->kind) ? 0 : add_site(sled, function);
	if (r == -ENOMEM)
		return r;
	if (r < 0) {
		function->untimable = "one of its exits is not an intact XRay sled";
		function->sites.count = 1;
		function->tails.count = 0;
	} else if (function->sites.count == 1) {
		function->untimable = "it has no exit sled";
	}
	return 0;
}

static void function_release(struct sled_function *function)
{
	free(function->sites.items);
	free(function->tails.items);
}

static int add_function(struct sled_functions *functions, const struct xtrace_sled *first,
			const struct xtrace_sled *end)
{
	struct sled_function function = { .address = first->function };
	const int r = read_function(first, end, &function) ?: ARRAY_PUSH(functions, function);

	if (r < 0)
		function_release(&function);
	return r == -EILSEQ ? 0 : r;
}

int sled_functions_read(struct sled_functions *functions, const struct xtrace_sled *sleds,
			size_t n_sleds)
{
	CLEANUP(array_free) struct sleds sorted = {};
	int r = 0;

	for (size_t i = 0; i < n_sleds; i++)
		if (ARRAY_PUSH(&sorted, sleds[i]) < 0)
			return -ENOMEM;
	SORT(&sorted, compare_by_function);
	for (size_t first = 0, end = 0; r == 0 && first < sorted.count; first = end) {
		while (end < sorted.count &&
		       sorted.items[end].function == sorted.items[first].function)
			end++;
		r = add_function(functions, sorted.items + first, sorted.items + end);
	}
	return r;
}

void sled_functions_release(struct sled_functions *functions)
{
	for (size_t i = 0; i < functions->count; i++)
		function_release(&functions->items[i]);
	free(functions->items);
	*functions = (struct sled_functions){};
}

bool sled_functions_apply(const struct sled_functions *functions, struct function *function)
{
	const size_t at = FIRST_AT_OR_AFTER(functions, function->address);
	const struct sled_function *found;

	if (at == functions->count || functions->items[at].address != function->address)
		return false;
	found = &functions->items[at];
	function->origin = ORIGIN_XRAY;
	function->uncountable = NULL;
	function->untimable = found->untimable;
	function->sites = found->sites.items;
	function->n_sites = found->sites.count;
	function->tails = found->tails.items;
	function->n_tails = found->tails.count;
	return true;
}
