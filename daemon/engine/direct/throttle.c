// SPDX-License-Identifier: GPL-2.0
/*
 * A toggle needs no core to be interrupted: both of its states are sound, and lead to code that
 * every core has synchronised with since the patch was made. A core may go on with the old one for
 * a moment.
 */
#include "engine/direct/throttle.h"

#include <string.h>

#include "process/memory.h"

bool throttle_may_unhook(const struct residence *residence, const struct image *image)
{
	return (image->is_program && toggle_survives_copy()) || residence->way->guards_toggles;
}

static int set_switch(int memory, struct patch *patch, enum stub_switch which, bool thrown)
{
	const struct toggle *toggle = &patch->switches[which];
	int r;

	if (!toggle->present || patch->thrown[which] == thrown)
		return 0;
	r = memory_write(memory, patch->record.stub + toggle->offset,
			 thrown ? toggle->thrown : toggle->normal, toggle_size);
	if (r == 0)
		patch->thrown[which] = thrown;
	return r;
}

/* Whether @bytes are the patch of @record, but for starting with the toggle @first. */
static bool is_toggled_to(const struct record *record, const uint8_t *bytes, const uint8_t *first)
{
	return memcmp(bytes, first, toggle_size) == 0 &&
	       memcmp(bytes + toggle_size, record->patched.code + toggle_size,
		      record->patched.size - toggle_size) == 0;
}

/* -EILSEQ if the window is not as we left it: it may have another tracer's breakpoint. */
static int set_hook(int memory, struct probe *probe, struct patch *patch, bool unhooked)
{
	const struct record *record = &patch->record;
	const uint8_t *from = unhooked ? record->patched.code : record->original;
	const uint8_t *to = unhooked ? record->original : record->patched.code;
	uint8_t bytes[JUMP_MAX];
	int r;

	if (patch->unhooked == unhooked)
		return 0;
	r = memory_read(memory, record->address, bytes, record->patched.size);
	if (r < 0)
		return r;
	if (is_toggled_to(record, bytes, from))
		r = memory_write(memory, record->address, to, toggle_size);
	else if (is_toggled_to(record, bytes, to))
		probe->missed = true;
	else
		r = -EILSEQ;
	if (r == 0)
		patch->unhooked = unhooked;
	return r;
}

static int throttle_patch(const struct residence *residence, struct probe *probe,
			  struct patch *patch, enum throttle throttle)
{
	const int memory = residence->memory;

	if (throttle == THROTTLE_NONE || (throttle == THROTTLE_COUNT && patch->counts))
		return set_switch(memory, patch, SWITCH_MUTE, throttle == THROTTLE_COUNT) ?:
			       set_switch(memory, patch, SWITCH_BYPASS, false)		  ?:
			       set_hook(memory, probe, patch, false);
	if (patch->record.unhooks && throttle_may_unhook(residence, probe->image) &&
	    set_hook(memory, probe, patch, true) == 0)
		return 0;
	return set_switch(memory, patch, SWITCH_BYPASS, true);
}

static int throttle_patches(const struct residence *residence, struct probe *probe,
			    enum throttle throttle)
{
	struct patches *patches = probe->data;
	int r = 0;

	/* The entry comes first in a function. It opens last, so that a timed call has its exit. */
	for (size_t i = 0; r == 0 && i < patches->count; i++)
		r = throttle_patch(
			residence, probe,
			&patches->items[throttle == THROTTLE_NONE ? patches->count - 1 - i : i],
			throttle);
	return r;
}

static bool counts_in_several_places(const struct patches *patches)
{
	size_t places = 0;

	for (size_t i = 0; i < patches->count; i++)
		places += patches->items[i].counts;
	return places > 1;
}

void throttle_probe(const struct residence *residence, struct probe *probe, enum throttle throttle)
{
	uint64_t before = 0, after;
	bool drifts;

	if (!probe->data || probe->image->gone || probe->throttle == throttle)
		return;
	/* While only one of an entry and a loop site counts, each turn of the loop does. */
	drifts = residence->arena && counts_in_several_places(probe->data) &&
		 (throttle == THROTTLE_OFF || probe->throttle == THROTTLE_OFF);
	if (drifts)
		arena_peek(residence->arena, &probe, 1, &before);
	if (throttle_patches(residence, probe, throttle) == 0)
		probe->throttle = throttle;
	else
		throttle_patches(residence, probe, probe->throttle);
	if (drifts) {
		arena_peek(residence->arena, &probe, 1, &after);
		arena_discount(residence->arena, probe->number, after - before);
	}
}

bool throttle_left_unhooked(struct text *text, const struct record *record)
{
	uint8_t bytes[JUMP_MAX];

	return record->unhooks && patch_state(text, record) == PATCH_PARTIAL &&
	       text_read(text, record->address, bytes, record->patched.size) == 0 &&
	       is_toggled_to(record, bytes, record->original);
}

void throttle_rehook(const struct residence *residence)
{
	CLEANUP(text_clear) struct text text = { .memory = residence->memory };
	const struct journal *journal = &residence->journal;

	for (size_t i = 0; i < journal->islands.count; i++) {
		const struct island *island = journal->islands.items[i];

		for (size_t j = 0; j < island->records.count; j++) {
			const struct record *record = &island->records.items[j];

			/* One that stays unhooked is refused later, as patched by another. */
			if (throttle_left_unhooked(&text, record))
				memory_write(residence->memory, record->address,
					     record->patched.code, toggle_size);
		}
	}
}
