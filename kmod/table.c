// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "guard.h"
#include "table.h"

#define MIN_SLOTS 1024UL
/* Each replacement waits for the readers, so there should be few. */
#define SLOTS_PER_VALUE 8

static void put(struct xt_table *table, unsigned long address, void *value)
{
	struct xt_slot *slot = xt_table_slot(table, address);

	table->used += !slot->address;
	smp_store_release(&slot->value, value);
	smp_store_release(&slot->address, address);
}

static int replace(struct xt_table **table)
{
	struct xt_table *old = *table, *new;
	const unsigned long n_old = old ? old->mask + 1 : 0;
	unsigned long n_values = 0, n_new;

	for (unsigned long i = 0; i < n_old; i++)
		n_values += !!old->slots[i].value;
	n_new = roundup_pow_of_two(max(MIN_SLOTS, n_values * SLOTS_PER_VALUE));
	new = kvzalloc(struct_size(new, slots, n_new), GFP_KERNEL_ACCOUNT);
	if (!new)
		return -ENOMEM;
	new->mask = n_new - 1;
	for (unsigned long i = 0; i < n_old; i++) {
		if (old->slots[i].value)
			put(new, old->slots[i].address, old->slots[i].value);
	}
	smp_store_release(table, new);
	if (old)
		xt_handlers_sync();
	kvfree(old);
	return 0;
}

int xt_table_add(struct xt_table **table, unsigned long address, void *value)
{
	if (*table && xt_table_find(*table, address))
		return -EEXIST;
	if (!*table || (*table)->used > (*table)->mask / 2) {
		const int err = replace(table);

		if (err)
			return err;
	}
	put(*table, address, value);
	return 0;
}

void xt_table_remove(struct xt_table *table, unsigned long address)
{
	WRITE_ONCE(xt_table_slot(table, address)->value, NULL);
}

void xt_table_clear(struct xt_table *table)
{
	for (unsigned long i = 0; i <= table->mask; i++)
		WRITE_ONCE(table->slots[i].value, NULL);
}
