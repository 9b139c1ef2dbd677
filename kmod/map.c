// SPDX-License-Identifier: GPL-2.0
/*
 * Before a module's init, the kernel tells nobody where its sections are, and there can be several
 * named xray_instr_map, unaligned and without symbols. So the records are found among the module's
 * constants by what they hold: a version, 13 zeros, and two 64-bit distances that lead from the
 * record itself into the module's code. No other data is relocated in that way.
 */
#include <linux/bsearch.h>
#include <linux/kasan.h>
#include <linux/slab.h>
#include <linux/sort.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "map.h"
#include "sled.h"

#define VERSION_RELATIVE 2
#define LAST_FUNCTION_KIND 3 /* later kinds mark the program's own events */

struct record {
	s64 sled;
	s64 function;
	u8 kind;
	u8 always_instrument;
	u8 version;
	u8 padding[13];
} __packed;

/* Init code can be freed at any time after the module has left MODULE_STATE_COMING. */
static size_t code_at(const struct module *module, bool with_init, u64 address)
{
	return xt_module_code_at(module, false, address) ?:
		       (with_init ? xt_module_code_at(module, true, address) : 0);
}

static bool read_record(const struct module *module, bool with_init, const struct record *record,
			struct xtrace_sled *sled)
{
	size_t room;

	if (record->version != VERSION_RELATIVE || record->kind > LAST_FUNCTION_KIND ||
	    record->always_instrument > 1 ||
	    memchr_inv(record->padding, 0, sizeof(record->padding)))
		return false;
	*sled = (struct xtrace_sled){
		.address = (unsigned long)record + offsetof(struct record, sled) + record->sled,
		.function = (unsigned long)record + offsetof(struct record, function) +
			    record->function,
		.kind = record->kind,
	};
	room = min(code_at(module, with_init, sled->address), sizeof(sled->bytes));
	return room >= XT_SLED_SIZE && code_at(module, with_init, sled->function) &&
	       !copy_from_kernel_nofault(sled->bytes, (void *)sled->address, room);
}

/* Returns the number of records, of which the first @capacity are stored. */
static unsigned int scan(const struct module *module, bool with_init, struct xtrace_sled *sleds,
			 unsigned int capacity)
{
	size_t size;
	const void *constants = xt_module_constants(module, &size);
	unsigned int count = 0;
	struct xtrace_sled sled;

	kasan_disable_current(); /* there are red zones between the constants */
	for (size_t at = 0; at + sizeof(struct record) <= size; at++) {
		if (!read_record(module, with_init, constants + at, &sled))
			continue;
		if (count < capacity)
			sleds[count] = sled;
		count++;
		at += sizeof(struct record) - 1;
	}
	kasan_enable_current();
	return count;
}

static int compare_sleds(const void *a, const void *b)
{
	const struct xtrace_sled *left = a, *right = b;

	return (left->address > right->address) - (left->address < right->address);
}

struct xt_map *xt_map_read(const struct module *module)
{
	const bool with_init = READ_ONCE(module->state) == MODULE_STATE_COMING;
	const unsigned int count = scan(module, with_init, NULL, 0);
	struct xt_map *map = kvzalloc(struct_size(map, sleds, count), GFP_KERNEL);

	if (!map || !count)
		return map;
	map->count = min(count, scan(module, with_init, map->sleds, count));
	sort(map->sleds, map->count, sizeof(*map->sleds), compare_sleds, NULL);
	return map;
}

bool xt_map_has_sled(const struct xt_map *map, u64 address)
{
	const struct xtrace_sled key = { .address = address };
	const struct xtrace_sled *sled =
		bsearch(&key, map->sleds, map->count, sizeof(key), compare_sleds);

	return sled && xt_begins_sled(sled->bytes);
}
