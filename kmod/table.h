/* SPDX-License-Identifier: GPL-2.0 */
/* A map from addresses to pointers. One writer; readers only keep preemption off. */
#ifndef XTRACE_TABLE_H
#define XTRACE_TABLE_H

#include <linux/hash.h>

/* A slot keeps its address when its value goes, so that searches pass over it. */
struct xt_slot {
	unsigned long address;
	void *value;
};

/* At most half of the slots are used, so every search ends. */
struct xt_table {
	unsigned long mask;
	unsigned long used;
	struct xt_slot slots[];
};

/* The slot that has @address, or else the free one where it belongs. */
static __always_inline struct xt_slot *xt_table_slot(struct xt_table *table, unsigned long address)
{
	for (unsigned long i = hash_64(address, 32);; i++) {
		struct xt_slot *slot = &table->slots[i & table->mask];
		const unsigned long found = READ_ONCE(slot->address);

		if (likely(found == address) || !found)
			return slot;
	}
}

static __always_inline void *xt_table_find(struct xt_table *table, unsigned long address)
{
	const struct xt_slot *slot = xt_table_slot(table, address);

	/* A free slot may be given to another address at any time. */
	return smp_load_acquire(&slot->address) == address ? READ_ONCE(slot->value) : NULL;
}

/* May replace *@table, which starts as NULL and ends with kvfree(). -EEXIST for a repeat. */
int xt_table_add(struct xt_table **table, unsigned long address, void *value);

/* Readers can hold the value until xt_handlers_sync() has returned. */
void xt_table_remove(struct xt_table *table, unsigned long address);
void xt_table_clear(struct xt_table *table);

#endif
