// SPDX-License-Identifier: GPL-2.0
#include "session/bind.h"

#include <string.h>

#include "engine/reader.h"

/* The timed holds. */
struct index {
	struct map by_address;
	struct map by_symbol;
};

static void index_clear(struct index *index)
{
	map_clear(&index->by_address);
	map_clear(&index->by_symbol);
}
#define index_clearp index_clear

/* Without its version, which the importer does not spell. */
static uint64_t symbol_key(const char *symbol)
{
	return hash_bytes(symbol, strcspn(symbol, "@"));
}

static bool is_timed(const struct hold *hold)
{
	return hold->level == PROBE_TIME && !hold->shared->probe.image->gone;
}

static int index_hold(struct index *index, struct hold *hold)
{
	const struct probe *probe = &hold->shared->probe;
	int r = map_put(&index->by_address, probe->function->address + probe->image->bias, hold);

	/* Holds are in the order in which files were loaded, as the loader's search is. */
	for (size_t i = 0; r == 0 && i < probe->function->n_symbols; i++) {
		const uint64_t key = symbol_key(probe->function->symbols[i]);

		if (!map_get(&index->by_symbol, key))
			r = map_put(&index->by_symbol, key, hold);
	}
	return r;
}

static int bind_hold(struct feed *feed, const struct index *index, const struct hold *hold)
{
	const struct probe *probe = &hold->shared->probe;
	uint32_t tails[EVENT_CODES - EVENT_TAIL_FIRST];
	const struct binding binding = { .function = hold->row,
					 .return_probe = probe->exits == EXITS_RETURN,
					 .in_kernel = probe->image->in_kernel,
					 .treatment = hold->treatment,
					 .address = probe->function->address + probe->image->bias,
					 .size = probe->function->size,
					 .tails = tails,
					 .n_tails =
						 MIN(probe->function->n_tails, ARRAY_SIZE(tails)) };

	for (size_t i = 0; i < binding.n_tails; i++) {
		const struct tail_target *tail = &probe->function->tails[i];
		const struct hold *callee =
			tail->import ?
				map_get(&index->by_symbol, symbol_key(tail->import)) :
				map_get(&index->by_address, tail->address + probe->image->bias);

		tails[i] = callee ? callee->row : FUNCTION_UNTRACED;
	}
	return feed_bind(feed, probe->number, &binding);
}

int bind_holds(const struct watch *watch)
{
	CLEANUP(index_clear) struct index index = {};
	struct feed *feed = watch->listener.feed;
	int r = 0;

	if (!feed)
		return 0;
	for (size_t i = 0; r == 0 && i < watch->holds.count; i++)
		if (is_timed(&watch->holds.items[i]))
			r = index_hold(&index, &watch->holds.items[i]);
	reader_lock();
	for (size_t i = 0; r == 0 && i < watch->holds.count; i++) {
		const struct hold *hold = &watch->holds.items[i];

		if (is_timed(hold))
			r = bind_hold(feed, &index, hold);
		else if (hold->level != PROBE_TIME)
			feed_unbind(feed, hold->shared->probe.number);
	}
	reader_unlock();
	return r;
}
