// SPDX-License-Identifier: GPL-2.0
/* Bindings, and the loop that every event goes through. */
#include <errno.h>
#include <string.h>

#include "profile/internal.h"

struct feed *feed_new(struct profile *profile)
{
	struct feed *feed = calloc(1, sizeof(*feed));

	if (feed)
		feed->profile = profile;
	return feed;
}

void feed_free(struct feed *feed)
{
	struct map threads;

	if (!feed)
		return;
	/* thread_free() removes from the feed's map, which must not change during a walk. */
	threads = feed->threads;
	feed->threads = (struct map){};
	MAP_FOREACH(entry, &threads)
		thread_free(entry->value);
	map_clear(&threads);
	for (size_t i = 0; i < feed->probes.count; i++)
		free(feed->probes.items[i].tails);
	free(feed->probes.items);
	free(feed);
}

int feed_bind(struct feed *feed, uint32_t number, const struct binding *binding)
{
	uint32_t *tails = NULL;
	struct probe *probe;

	if (number >= EVENT_NUMBERS || binding->function == FUNCTION_UNTRACED)
		return -EINVAL;
	if (profile_reserve(feed->profile, binding->function + 1) < 0 ||
	    ARRAY_RESERVE(&feed->probes, number + 1) < 0)
		return -ENOMEM;
	while (feed->probes.count <= number)
		feed->probes.items[feed->probes.count++].function = FUNCTION_UNTRACED;
	if (binding->n_tails) {
		tails = calloc(binding->n_tails, sizeof(*tails));
		if (!tails)
			return -ENOMEM;
		memcpy(tails, binding->tails, binding->n_tails * sizeof(*tails));
	}
	probe = &feed->probes.items[number];
	if (probe->function != binding->function || probe->return_probe != binding->return_probe)
		feed_unbind(feed, number);
	free(probe->tails);
	probe->function = binding->function;
	probe->return_probe = binding->return_probe;
	probe->tails = tails;
	probe->n_tails = binding->n_tails;
	return 0;
}

/* Each thread gives up the probe's open calls before its next event. */
void feed_unbind(struct feed *feed, uint32_t number)
{
	if (number >= feed->probes.count ||
	    feed->probes.items[number].function == FUNCTION_UNTRACED)
		return;
	free(feed->probes.items[number].tails);
	feed->probes.items[number] =
		(struct probe){ .function = FUNCTION_UNTRACED, .unbound = ++feed->generation };
}

/* A call from the top frame, along an edge that is in the cache. */
static inline bool enter_quickly(const struct thread *thread, struct frame *top,
				 const struct event *event)
{
	const struct feed *feed = thread->feed;
	const struct tree *tree = &feed->profile->tree;
	const uint32_t number = event_number(event->word);
	const struct edge *edge;
	uint32_t function;
	uint64_t *page;
	uint64_t key;

	if (UNLIKELY(word_sp(top->word) - word_sp(event->word) - 1 >= STACK_NEAR ||
		     number >= feed->probes.count || top == thread->last))
		return false;
	function = feed->probes.items[number].function;
	key = edge_key(top->node, function);
	edge = &tree->cache[edge_hash(key, TREE_CACHE_BITS)];
	if (UNLIKELY(edge->key != key))
		return false;
	page = thread->covered.items[function / COVERED_PAGE];
	if (UNLIKELY(!page))
		return false;
	tree->nodes[edge->child].calls++;
	frame_open(top + 1, event, function, edge->child, page + function % COVERED_PAGE);
	return true;
}

/* The return of the top frame, into a bucket that exists. */
static inline bool leave_quickly(const struct profile *profile, const struct frame *top,
				 const struct event *event, uint64_t gap_ns)
{
	const uint64_t duration_ns = event->time_ns - top->start_ns;
	struct tally *tally;
	uint64_t *bucket;

	if (UNLIKELY((event->word ^ EVENT_EXIT) != top->word))
		return false;
	tally = &profile->tallies.items[top->function];
	bucket = histogram_held(&tally->histogram, histogram_index(duration_ns));
	if (UNLIKELY(!bucket))
		return false;
	++*bucket;
	tally_call(tally, &profile->tree.nodes[top->node], top, duration_ns, top->self_ns + gap_ns);
	return true;
}

/* Takes plain calls and returns. Returns the first event that needs pair_event(), or @end. */
static const struct event *pair_quickly(struct thread *thread, const struct event *next,
					const struct event *end)
{
	const struct profile *profile = thread->feed->profile;
	struct frame *top = thread->top;
	uint64_t now_ns = thread->now_ns;

	for (; next < end; next++) {
		/* Read once: the events may lie in memory that the target can write. */
		const struct event event = *(const volatile struct event *)next;
		const uint64_t gap_ns = event.time_ns - now_ns;

		if (UNLIKELY(gap_ns > GAP_USUAL_NS))
			break;
		if (event_code(event.word) == EVENT_ENTRY) {
			if (!enter_quickly(thread, top, &event))
				break;
			top++->self_ns += gap_ns;
		} else {
			if (event_code(event.word) != EVENT_EXIT ||
			    !leave_quickly(profile, top, &event, gap_ns))
				break;
			top--;
		}
		now_ns = event.time_ns;
	}
	thread->top = top;
	thread->now_ns = now_ns;
	return next;
}

void feed_events(struct feed *feed, uint64_t key, const struct event *events, size_t count)
{
	struct thread *thread = thread_get(feed, key);
	const struct event *end = events + count;

	if (!thread) {
		feed->profile->lost_events += count;
		return;
	}
	while (events < end) {
		if (!thread->after_loss)
			events = pair_quickly(thread, events, end);
		if (events < end)
			pair_event(thread, *(const volatile struct event *)events++);
	}
}

void feed_loss(struct feed *feed, uint64_t key, uint64_t count)
{
	struct thread *thread;

	feed->profile->lost_events += count;
	if (key == THREAD_ALL) {
		MAP_FOREACH(entry, &feed->threads)
			thread_lose(entry->value);
		return;
	}
	thread = thread_get(feed, key);
	if (thread)
		thread_lose(thread);
}

void feed_thread_end(struct feed *feed, uint64_t key)
{
	struct thread *thread = map_get(&feed->threads, key) ? thread_get(feed, key) : NULL;

	if (!thread)
		return;
	pair_thread_end(thread);
	thread_free(thread);
}
