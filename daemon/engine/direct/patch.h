/* SPDX-License-Identifier: GPL-2.0 */
/* Putting patches into a paused process, and taking them out. */
#pragma once

#include "engine/direct/journal.h"
#include "engine/direct/text.h"
#include "engine/engine.h"

enum patch_state {
	PATCH_ABSENT,  /* the file's bytes */
	PATCH_PRESENT, /* ours */
	PATCH_PARTIAL, /* some of ours: a daemon died, or another tracer's breakpoint came or went
			*/
	PATCH_FOREIGN, /* neither: the code has been unmapped, or something else has patched it */
};

enum patch_state patch_state(struct text *text, const struct record *record);

struct patch {
	struct record record;
	uint16_t moved[JUMP_MAX + LENT_MAX]; /* as in struct stub */
	struct toggle switches[SWITCHES];    /* likewise */
	bool counts;			     /* it has a hit that changes the count */

	/* How it is held back. */
	bool unhooked;
	bool thrown[SWITCHES];
};

/* The patches of one probe. */
struct patches {
	size_t count;
	uint8_t captures;     /* those that their stubs send */
	enum throttle lifted; /* the throttle that an arm() in progress has taken off */
	struct patch items[];
};

static inline size_t patches_count(const struct patches *patches)
{
	return patches ? patches->count : 0;
}

/* The record of the one of @patches that lies at @address, or NULL. */
const struct record *patches_find(const struct patches *patches, uint64_t address);

/* Whether something but a throttle has taken one of @patches out of code that is still there. */
bool patches_are_undone(struct text *text, const struct patches *patches);

/* Whether a uprobe could come, take calls away from one of @patches, and go without a trace. */
bool patches_hide_uprobes(const struct patches *patches);

struct patches *patches_new(size_t capacity);

/* The patches of @journal that are in place, with @partly even in part. NULL without memory. */
struct patches *patches_in_place(int memory, const struct journal *journal, bool partly);

#define CHANGED_MEANWHILE "its code changed while it was being patched"

/* One probe's way from one level to another. It happens whole or not at all. */
struct change {
	struct probe *probe;	    /* the caller's */
	const struct patches *from; /* either may be NULL */
	struct patches *to;
	bool done;
	size_t kept;	     /* patches of @from that a removal had to leave in place */
	const char *refusal; /* why not, unless patch_apply() failed */
};

/* Whether each window to be patched holds the file's bytes, or a patch that makes way. */
bool change_is_possible(struct text *text, const struct change *change);

/* Make @changes in one pause, or in a few if signal handlers are in the way. */
int patch_apply(const struct process *process, int memory, struct change *changes, size_t count,
		uint64_t *pause_ns, struct error *error);

/* Take out every patch of @journal that is in place, and say how many there were. */
int patch_remove_all(const struct process *process, int memory, const struct journal *journal,
		     size_t *removed, uint64_t *pause_ns, struct error *error);
