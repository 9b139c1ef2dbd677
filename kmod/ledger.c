// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <linux/string.h>

#include "ledger.h"

static atomic_long_t charged;

bool xt_ledger_has_room(size_t count)
{
	return atomic_long_read(&charged) + count <= XTRACE_MAX_PATCHES;
}

struct xt_ledger *xt_ledger_merge(const struct xt_ledger *old, const struct xt_entry *added,
				  size_t count)
{
	const size_t kept = old ? old->count : 0;
	struct xt_ledger *ledger =
		kvmalloc(struct_size(ledger, entries, kept + count), GFP_KERNEL_ACCOUNT);
	size_t i = 0, j = 0;

	if (!ledger)
		return NULL;
	refcount_set(&ledger->users, 1);
	ledger->count = kept + count;
	atomic_long_add(ledger->count, &charged);
	for (size_t at = 0; at < ledger->count; at++) {
		if (j == count ||
		    (i < kept && old->entries[i].patch.address < added[j].patch.address))
			ledger->entries[at] = old->entries[i++];
		else
			ledger->entries[at] = added[j++];
	}
	return ledger;
}

struct xt_ledger *xt_ledger_get(struct xt_ledger *ledger)
{
	if (ledger)
		refcount_inc(&ledger->users);
	return ledger;
}

void xt_ledger_put(struct xt_ledger *ledger)
{
	if (!ledger || !refcount_dec_and_test(&ledger->users))
		return;
	atomic_long_sub(ledger->count, &charged);
	kvfree(ledger);
}

static size_t first_at(const struct xt_ledger *ledger, u64 address)
{
	size_t low = 0, high = ledger->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (ledger->entries[middle].patch.address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct xt_entry *xt_ledger_next(const struct xt_ledger *ledger, u64 address,
				      const struct xt_entry *previous)
{
	const struct xt_entry *entry;

	if (!ledger)
		return NULL;
	entry = previous ? previous + 1 : ledger->entries + first_at(ledger, address);
	if (entry == ledger->entries + ledger->count || entry->patch.address != address)
		return NULL;
	return entry;
}

const struct xt_entry *xt_ledger_find(const struct xt_ledger *ledger,
				      const struct xtrace_patch *patch, const u8 *bytes,
				      const struct xt_entry *previous)
{
	const struct xt_entry *entry = previous;

	while ((entry = xt_ledger_next(ledger, patch->address, entry))) {
		if (entry->patch.size == patch->size &&
		    !memcmp(entry->patch.new_bytes, bytes, patch->size))
			return entry;
	}
	return NULL;
}

void xt_ledger_mark(struct xt_ledger *ledger, const struct xtrace_patch *patch)
{
	const struct xt_entry *entry = NULL;

	while ((entry = xt_ledger_next(ledger, patch->address, entry)))
		WRITE_ONCE(ledger->entries[entry - ledger->entries].stands,
			   entry->patch.size == patch->size &&
				   !memcmp(entry->patch.new_bytes, patch->new_bytes, patch->size));
}
