// SPDX-License-Identifier: GPL-2.0
/* From the return address that comes before an entry to an offset in the calling function. */
#include <errno.h>
#include <string.h>

#include "profile/internal.h"

int callers_bind(struct feed *feed, uint32_t number, const struct binding *binding)
{
	if (!(binding->treatment.captures & CAPTURE_BIT(CAPTURE_CALLER)))
		return 0;
	if (ARRAY_RESERVE(&feed->extents, number + 1) < 0)
		return -ENOMEM;
	feed->extents.count = MAX(feed->extents.count, (size_t)number + 1);
	feed->extents.items[number] = (struct extent){ binding->address, binding->size };
	return 0;
}

void callers_push(struct thread *thread, uint64_t word)
{
	struct callers *callers = &thread->callers;

	if (callers->count == CALLERS_MAX)
		memmove(callers->words, callers->words + 1, --callers->count * sizeof(word));
	callers->words[callers->count++] = word;
}

uint64_t callers_pop(struct thread *thread, uint64_t entry)
{
	struct callers *callers = &thread->callers;

	if (event_number(callers->words[callers->count - 1]) != event_number(entry))
		return 0;
	return word_sp(callers->words[--callers->count]);
}

uint32_t callers_site(const struct thread *thread, uint64_t address)
{
	const uint32_t number = event_number(thread->top->word);
	const struct extent *extent;
	uint64_t offset;

	if (thread_is_idle(thread) || thread->top->marks.ghost ||
	    number >= thread->feed->extents.count)
		return 0;
	extent = &thread->feed->extents.items[number];
	/* An event has only the low bits of the address. */
	offset = word_sp(event_word(address - extent->address, 0));
	return offset <= MIN(extent->size, (uint64_t)INT32_MAX) ? (uint32_t)offset : 0;
}
