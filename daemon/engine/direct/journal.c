// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/journal.h"

#include <string.h>

#include "process/memory.h"

#define MAGIC "xtrace\0j"
#define RUNTIME_OFFSET 128
#define ISLAND_GRAIN (64U << 10)
#define WINDOW_BYTES (STUB_MAX + STUB_GAP_MAX + sizeof(struct record))
/* Bounds on what a forged journal can make the daemon hold. */
#define ISLANDS_MAX 4096
#define RECORDS_MAX (1U << 20)

_Static_assert(sizeof(struct island_head) <= RUNTIME_OFFSET, "the head precedes the runtime");

static size_t runtime_size(void)
{
	return (size_t)(runtime_code_end - runtime_code);
}

/* Where the lowest of @count records lies. They grow downwards from the end. */
static uint64_t records_address(const struct island *island, size_t count)
{
	return island->address + island->size - count * sizeof(struct record);
}

static void island_free(struct island *island)
{
	free(island->records.items);
	free(island->new_code.items);
	free(island);
}
DEFINE_CLEANUP(struct island *, island_free)

static struct island *island_new(const struct mapping *mapping)
{
	struct island *island = calloc(1, sizeof(*island));

	if (island)
		*island = (struct island){ .address = mapping->start,
					   .size = mapping->end - mapping->start,
					   .inode = mapping->inode };
	return island;
}

static void reverse(struct record *records, size_t count)
{
	for (size_t i = 0; i < count / 2; i++) {
		const struct record low = records[i];

		records[i] = records[count - 1 - i];
		records[count - 1 - i] = low;
	}
}

static bool record_is_sound(const struct record *record)
{
	return record->patched.size >= 2 && record->patched.size <= JUMP_MAX && record->live &&
	       record->live <= record->patched.size && record->patched.hop_size <= JUMP_MAX &&
	       record->lent <= LENT_MAX && record->number < RUNTIME_COUNTERS;
}

static int read_records(struct island *island, int memory, size_t *budget)
{
	const size_t count = island->head.n_records;
	int r;

	if (count > *budget || island->head.code_end > island->size ||
	    count * sizeof(struct record) > island->size - island->head.code_end)
		return -EBADMSG;
	*budget -= count;
	if (!count)
		return 0;
	if (ARRAY_RESERVE(&island->records, count) < 0)
		return -ENOMEM;
	r = memory_read(memory, records_address(island, count), island->records.items,
			count * sizeof(struct record));
	if (r < 0)
		return r;
	island->records.count = count;
	reverse(island->records.items, count);
	for (size_t i = 0; i < count; i++)
		if (!record_is_sound(&island->records.items[i]))
			return -EBADMSG;
	return 0;
}

int journal_load(struct journal *journal, int memory, const struct maps *maps, struct error *error)
{
	size_t budget = RECORDS_MAX;

	journal_clear(journal);
	for (size_t i = 0; i < maps->list.count; i++) {
		const struct mapping *mapping = &maps->list.items[i];
		CLEANUP(island_free) struct island *island = NULL;
		int r;

		if (!mapping->executable || mapping->offset ||
		    strcmp(mapping->path, STUBS_PATH) != 0)
			continue;
		island = island_new(mapping);
		if (!island)
			return error_memory(error);
		/* A daemon that died before it wrote the head has written no patch either. */
		if (memory_read(memory, island->address, &island->head, sizeof(island->head)) < 0 ||
		    memcmp(island->head.magic, MAGIC, sizeof(island->head.magic)) != 0)
			continue;
		if (island->head.version != RUNTIME_VERSION)
			return error_set(
				error, -EPROTO,
				"restart the process, or use that release of xtrace on it",
				"the process holds stubs of version %u, and this xtrace has version %u",
				island->head.version, RUNTIME_VERSION);
		r = journal->islands.count < ISLANDS_MAX ? read_records(island, memory, &budget) :
							   -EBADMSG;
		if (r == -EBADMSG)
			return error_set(error, r, "restart the process",
					 "the process has damaged its journal of patches");
		if (r < 0 || ARRAY_PUSH(&journal->islands, island) < 0)
			return error_errno(error, r ?: -ENOMEM,
					   "cannot read the journal of patches");
		island = NULL;
	}
	return 0;
}

void journal_clear(struct journal *journal)
{
	for (size_t i = 0; i < journal->islands.count; i++)
		island_free(journal->islands.items[i]);
	free(journal->islands.items);
	*journal = (struct journal){};
}

static bool daemon_is_alive(const struct island_head *head)
{
	CLEANUP(process_free) struct process *daemon = NULL;
	struct error ignored;

	return head->owner > 0 && process_open(head->owner, &daemon, &ignored) == 0 &&
	       process_start_time(head->owner) == head->owner_start;
}

pid_t journal_other_owner(const struct journal *journal)
{
	for (size_t i = 0; i < journal->islands.count; i++) {
		const struct island_head *head = &journal->islands.items[i]->head;

		if (head->owner != getpid() && daemon_is_alive(head))
			return head->owner;
	}
	return 0;
}

static int write_head(const struct island *island, int memory)
{
	return memory_write(memory, island->address, &island->head, sizeof(island->head));
}

int journal_set_owner(struct journal *journal, int memory, pid_t process, uint64_t arena)
{
	const uint64_t start = process ? process_start_time(getpid()) : 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < journal->islands.count; i++) {
		struct island *island = journal->islands.items[i];

		island->head.owner = process ? getpid() : 0;
		island->head.owner_start = start;
		if (process) {
			island->head.process = process;
			island->head.arena = arena;
		}
		r = write_head(island, memory);
	}
	return r;
}

bool journal_covers(const struct journal *journal, uint64_t address)
{
	for (size_t i = 0; i < journal->islands.count; i++)
		if (address - journal->islands.items[i]->address < journal->islands.items[i]->size)
			return true;
	return false;
}

uint64_t island_size_for(size_t windows)
{
	/* Stubs take a fraction of their worst case, which leaves the room for later ones. */
	return ALIGN_UP(RUNTIME_OFFSET + runtime_size() + windows * WINDOW_BYTES * 3 / 2,
			ISLAND_GRAIN) +
	       ISLAND_GRAIN;
}

int journal_add_island(struct journal *journal, int memory, const struct mapping *mapping,
		       const struct runtime_settings *settings)
{
	CLEANUP(island_free) struct island *island = island_new(mapping);
	int r;

	if (!island)
		return -ENOMEM;
	memcpy(island->head.magic, MAGIC, sizeof(island->head.magic));
	island->head.version = RUNTIME_VERSION;
	island->head.code_end = RUNTIME_OFFSET + runtime_size();
	island->head.settings = *settings;
	r = memory_write(memory, island_runtime(island), runtime_code, runtime_size())	      ?:
		    memory_write(memory, island_runtime(island), settings, sizeof(*settings)) ?:
		    ARRAY_PUSH(&journal->islands, island);
	if (r == 0)
		island = NULL;
	return r;
}

struct island *journal_find_room(const struct journal *journal, uint64_t start, uint64_t end,
				 size_t windows)
{
	for (size_t i = 0; i < journal->islands.count; i++) {
		struct island *island = journal->islands.items[i];
		const uint64_t span =
			MAX(end, island->address + island->size) - MIN(start, island->address);

		if (span <= stub_reach && island_code_end(island) + windows * WINDOW_BYTES <=
						  records_address(island, island->records.count))
			return island;
	}
	return NULL;
}

uint64_t island_runtime(const struct island *island)
{
	return island->address + RUNTIME_OFFSET;
}

uint64_t island_code_end(const struct island *island)
{
	return island->address + island->head.code_end + island->new_code.count;
}

int island_append(struct island *island, const struct record *record, const struct stub *stub)
{
	const size_t offset = record->stub - island->address - island->head.code_end;

	if (record->stub + stub->size > records_address(island, island->records.count + 1))
		return -ENOSPC;
	if (ARRAY_RESERVE(&island->new_code, offset + stub->size) < 0 ||
	    ARRAY_PUSH(&island->records, *record) < 0)
		return -ENOMEM;
	memcpy(island->new_code.items + offset, stub->code, stub->size);
	island->new_code.count = offset + stub->size;
	return 0;
}

int island_commit(struct island *island, int memory)
{
	const size_t count = island->records.count - island->head.n_records;
	struct record *fresh;
	int r;

	if (!count)
		return 0;
	fresh = island->records.items + island->head.n_records;
	reverse(fresh, count);
	r = memory_write(memory, island->address + island->head.code_end, island->new_code.items,
			 island->new_code.count) ?:
		    memory_write(memory, records_address(island, island->records.count), fresh,
				 count * sizeof(*fresh));
	reverse(fresh, count);
	if (r < 0)
		return r;
	island->head.code_end += island->new_code.count;
	island->head.n_records += (uint32_t)count;
	free(island->new_code.items);
	memset(&island->new_code, 0, sizeof(island->new_code));
	return write_head(island, memory);
}
