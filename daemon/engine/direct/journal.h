/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Islands: the mappings that hold a process's stubs, each near the code that jumps into it.
 *
 * An island also holds the journal of its patches, written before they are. Being in the process,
 * the journal is copied by fork, ends with exec, and outlives the daemon. The process can change
 * it, so it is checked, and it can lead to writes only in that process.
 *
 *	| head | runtime | stubs ->      <- records |
 */
#pragma once

#include "arch/stub.h"
#include "process/maps.h"

/* One window's patch. Whether it is in place shows in the code alone. */
struct record {
	uint64_t function;
	uint64_t address;
	uint64_t hop;
	uint64_t stub;
	uint32_t number; /* of the probe */
	uint8_t level;	 /* enum probe_level */
	uint8_t live;	 /* how many of the bytes at @address a thread can reach */
	struct stub_jumps patched;
	uint8_t original[JUMP_MAX];
	uint8_t hop_original[JUMP_MAX];
	uint8_t lent; /* as in struct window */
	uint8_t lent_original[LENT_MAX];
};

struct island_head {
	/* Every version starts with these two. */
	char magic[8];
	uint32_t version;

	int32_t owner;	      /* the pid of the daemon that is using it, or 0 */
	uint64_t owner_start; /* as from process_start_time() */
	int32_t process;      /* the pid for which @arena was made; a forked child has another */
	uint32_t n_records;
	uint64_t code_end; /* an offset */
	uint64_t arena;
	struct runtime_settings settings;
};

struct island {
	uint64_t address, size;
	uint64_t inode;
	struct island_head head;
	ARRAY(struct record) records; /* the last ones may be waiting for island_commit() */
	ARRAY(uint8_t) new_code;      /* goes at head.code_end */
};

/* A zeroed journal is empty. */
struct journal {
	ARRAY(struct island *) islands;
};

/* Read the islands that @maps lists. Fails for those of another version. */
int journal_load(struct journal *journal, int memory, const struct maps *maps, struct error *error);
void journal_clear(struct journal *journal);
#define journal_clearp journal_clear

/* The pid of another daemon that is alive and using the journal, or 0. */
pid_t journal_other_owner(const struct journal *journal);

/* Make this daemon the owner of every island, with @arena made for @process; or, with 0, nobody. */
int journal_set_owner(struct journal *journal, int memory, pid_t process, uint64_t arena);

bool journal_covers(const struct journal *journal, uint64_t address);

/* The size of an island with room for the stubs of @windows windows, and for later ones. */
uint64_t island_size_for(size_t windows);

/* Set up the newly mapped @mapping as an island, which still needs an owner. */
int journal_add_island(struct journal *journal, int memory, const struct mapping *mapping,
		       const struct runtime_settings *settings);

/* An island that all of [@start, @end) can reach, with room for @windows more; or NULL. */
struct island *journal_find_room(const struct journal *journal, uint64_t start, uint64_t end,
				 size_t windows);

uint64_t island_runtime(const struct island *island);

/* Where the next stub may start. */
uint64_t island_code_end(const struct island *island);

/* Queue a stub, at or after island_code_end(), and its record. */
int island_append(struct island *island, const struct record *record, const struct stub *stub);

/* Write what is queued to the process. */
int island_commit(struct island *island, int memory);
