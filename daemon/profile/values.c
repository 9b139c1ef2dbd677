// SPDX-License-Identifier: GPL-2.0
/*
 * Counts by the space-saving method: in a full table a new value takes the place of the rarest,
 * whose count becomes its doubt. So the counts sum to all calls, and a value that is more frequent
 * than one in the table's size is never missing.
 */
#include "profile/values.h"

#include <errno.h>
#include <string.h>

#include "profile/internal.h"

struct value_table {
	uint32_t count, capacity;
	struct value_count items[];
};

static uint64_t table_key(uint32_t function, uint32_t capture)
{
	return (uint64_t)capture << 32 | function;
}

static struct value_table *table_of(struct profile *profile, uint64_t key)
{
	const uint32_t capacity =
		profile->values.count < VALUE_TABLES_MAX ? VALUES_MAX : VALUES_PAST_CAP;
	struct value_table *table = map_get(&profile->values, key);

	if (table)
		return table;
	table = calloc(1, sizeof(*table) + capacity * sizeof(*table->items));
	if (!table || map_put(&profile->values, key, table) < 0) {
		free(table);
		return NULL;
	}
	table->capacity = capacity;
	return table;
}

static uint64_t most_calls(const struct value_count *item)
{
	return item->calls + item->doubt;
}

static void count_value(struct value_table *table, uint32_t capture, uint64_t value)
{
	struct value_count *place = table->items;

	for (struct value_count *item = table->items; item < table->items + table->count; item++) {
		if (item->value == value) {
			item->calls++;
			return;
		}
		if (most_calls(item) < most_calls(place))
			place = item;
	}
	if (table->count < table->capacity)
		place = &table->items[table->count++];
	*place = (struct value_count){
		.capture = capture, .value = value, .calls = 1, .doubt = most_calls(place)
	};
}

static void hold_half(struct halves *halves, struct half half)
{
	if (halves->count == HALVES_MAX)
		memmove(halves->items, halves->items + 1, --halves->count * sizeof(half));
	halves->items[halves->count++] = half;
}

static uint64_t join_halves(struct halves *halves, struct half low)
{
	for (uint32_t i = halves->count; i--;) {
		if (halves->items[i].number == low.number && halves->items[i].depth == low.depth &&
		    halves->items[i].call_ns == low.call_ns) {
			halves->count = i;
			return (uint64_t)halves->items[i].bits << 32 | low.bits;
		}
	}
	return low.bits;
}

/* A loop back to the entry sends arguments too, and a ghost's entry may have been one. */
static bool follows_a_call(const struct thread *thread, uint32_t function)
{
	const struct frame *top = thread->top;

	return thread_is_idle(thread) || top->function != function ||
	       !(top->marks.ghost || (top->word & FRAME_LOOPED));
}

void values_event(struct thread *thread, uint64_t word)
{
	const struct half half = { .number = event_number(word),
				   .depth = (uint32_t)(thread->top - thread->frames),
				   .bits = (uint32_t)word_sp(word),
				   .call_ns = thread_is_idle(thread) ? 0 : thread->top->start_ns };
	const struct probe *probe = &thread->feed->probes.items[half.number];
	const uint32_t capture = (uint32_t)(word_sp(word) >> 32);
	struct value_table *table;
	uint64_t value;

	/* The loss may have taken an upper half. */
	if (thread->after_loss)
		return;
	if (event_code(word) == EVENT_VALUE_HIGH)
		hold_half(&thread->halves, half);
	if (event_code(word) != EVENT_VALUE)
		return;
	value = join_halves(&thread->halves, half);
	if (capture > CAPTURE_RESULT || !(probe->counted_values & CAPTURE_BIT(capture)) ||
	    (capture != CAPTURE_RESULT && !follows_a_call(thread, probe->function)))
		return;
	table = table_of(thread->feed->profile, table_key(probe->function, capture));
	if (table)
		count_value(table, capture, value);
	else
		thread->feed->profile->lost_events++;
}

static bool comes_before(const struct value_count *a, const struct value_count *b)
{
	if (a->capture != b->capture)
		return a->capture < b->capture;
	return a->calls != b->calls ? a->calls > b->calls : a->value < b->value;
}

void values_sort(struct snapshot_function *function)
{
	struct value_count *items = function->values.items;

	/* By insertion, since all but the last few are in order. */
	for (size_t i = 1; i < function->values.count; i++) {
		const struct value_count item = items[i];
		size_t at = i;

		for (; at && comes_before(&item, &items[at - 1]); at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

int values_fill(const struct profile *profile, struct snapshot *snapshot)
{
	MAP_FOREACH(entry, &profile->values) {
		const struct value_table *table = entry->value;
		const uint32_t index = (uint32_t)entry->key;
		struct snapshot_function *function;

		if (index >= snapshot->functions.count)
			continue;
		function = &snapshot->functions.items[index];
		for (uint32_t i = 0; i < table->count; i++)
			if (ARRAY_PUSH(&function->values, table->items[i]) < 0)
				return -ENOMEM;
		values_sort(function);
	}
	return 0;
}

void values_clear(struct profile *profile)
{
	MAP_FOREACH(entry, &profile->values)
		free(entry->value);
	map_clear(&profile->values);
}
