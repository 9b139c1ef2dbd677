// SPDX-License-Identifier: GPL-2.0
/* The state of one thread, within the profile's caps. */
#include "profile/internal.h"

#define FIRST_FRAMES 8U

void thread_charge(struct thread *thread, ssize_t bytes)
{
	thread->bytes += (size_t)bytes;
	thread->feed->profile->thread_bytes += (size_t)bytes;
}

static struct thread *thread_new(struct feed *feed, uint64_t key)
{
	CLEANUP(free) struct thread *thread = calloc(1, sizeof(*thread));
	CLEANUP(free) struct frame *frames = calloc(FIRST_FRAMES, sizeof(*frames));

	if (!thread || !frames || map_put(&feed->threads, key, thread) < 0)
		return NULL;
	frames->word = FRAME_SLOW;
	thread->feed = feed;
	thread->key = key;
	thread->owner = feed->owned ? feed->owner : profile_owner(feed->profile, thread_pid(key));
	thread->generation = feed->generation;
	thread->last = frames + FIRST_FRAMES - 1;
	thread->frames = thread->top = TAKE_PTR(frames);
	TAILQ_INIT(&thread->parked_by_age);
	TAILQ_INSERT_TAIL(&feed->profile->threads, thread, by_age);
	feed->profile->n_threads++;
	thread_charge(thread, sizeof(*thread) + FIRST_FRAMES * sizeof(*frames));
	return TAKE_PTR(thread);
}

void thread_free(struct thread *thread)
{
	struct profile *profile = thread->feed->profile;

	parked_drop_all(thread);
	flight_drop(thread);
	map_remove(&thread->feed->threads, thread->key);
	TAILQ_REMOVE(&profile->threads, thread, by_age);
	profile->n_threads--;
	profile->thread_bytes -= thread->bytes;
	for (size_t i = 0; i < thread->covered.capacity; i++)
		free(thread->covered.items[i]);
	free(thread->covered.items);
	free(thread->frames);
	free(thread);
}

/* The exits of a forgotten thread's open calls will pair with nothing, so they count as lost. */
static void forget_silent_threads(struct profile *profile, const struct thread *keep)
{
	struct thread *oldest = TAILQ_FIRST(&profile->threads);

	while (oldest != keep &&
	       (profile->n_threads > THREADS_MAX || profile->thread_bytes > THREAD_BYTES_MAX)) {
		struct thread *next = TAILQ_NEXT(oldest, by_age);

		profile->lost_events += (uint64_t)(oldest->top - oldest->frames);
		thread_free(oldest);
		oldest = next;
	}
}

void frame_make_ghost(struct frame *frame)
{
	frame->marks.ghost = true;
	frame->node |= TREE_GUESS;
	frame_set_state(frame, FRAME_RUNNING);
}

/* A chain ends as one, so it is given up as one. */
static void give_up_unbound(struct thread *thread)
{
	for (struct frame *top = thread->top; top > thread->frames; top -= top->marks.link + 1) {
		bool unbound = false;

		for (const struct frame *frame = top - top->marks.link; frame <= top; frame++)
			unbound |= frame_is_unbound(thread, frame);
		for (struct frame *frame = top - top->marks.link; unbound && frame <= top; frame++)
			frame_make_ghost(frame);
	}
	parked_drop_unbound(thread);
	thread->generation = thread->feed->generation;
}

/* The fast path indexes the pages without a check. */
static bool cover_every_function(struct thread *thread)
{
	const size_t before = thread->covered.capacity;
	const size_t pages = thread->feed->profile->functions.count / COVERED_PAGE + 1;

	if (pages <= before)
		return true;
	if (ARRAY_RESERVE(&thread->covered, pages) < 0)
		return false;
	thread_charge(thread,
		      (ssize_t)((thread->covered.capacity - before) * sizeof(struct slot *)));
	return true;
}

struct thread *thread_get(struct feed *feed, uint64_t key)
{
	struct profile *profile = feed->profile;
	struct thread *thread = map_get(&feed->threads, key);

	if (!thread)
		thread = thread_new(feed, key);
	if (!thread)
		return NULL;
	TAILQ_REMOVE(&profile->threads, thread, by_age);
	TAILQ_INSERT_TAIL(&profile->threads, thread, by_age);
	forget_silent_threads(profile, thread);
	if (thread->generation != feed->generation)
		give_up_unbound(thread);
	if (cover_every_function(thread))
		return thread;
	thread_free(thread);
	return NULL;
}

bool thread_reserve(struct thread *thread, size_t more_frames)
{
	const size_t depth = (size_t)(thread->top - thread->frames);
	const size_t before = (size_t)(thread->last - thread->frames) + 1;
	size_t capacity = before;
	struct frame *frames;

	if (depth + more_frames < before)
		return true;
	if (depth + more_frames >= DEPTH_MAX)
		return false;
	while (depth + more_frames >= capacity)
		capacity *= 2;
	frames = reallocarray(thread->frames, capacity, sizeof(*frames));
	if (!frames)
		return false;
	thread->frames = frames;
	thread->top = frames + depth;
	thread->last = frames + capacity - 1;
	thread_charge(thread, (ssize_t)((capacity - before) * sizeof(*frames)));
	return true;
}

uint64_t *thread_covered(struct thread *thread, uint32_t function)
{
	struct slot **page = &thread->covered.items[function / COVERED_PAGE];
	struct slot *slot;

	if (!*page) {
		*page = calloc(COVERED_PAGE, sizeof(**page));
		if (!*page)
			return NULL;
		thread_charge(thread, COVERED_PAGE * sizeof(**page));
	}
	slot = *page + function % COVERED_PAGE;
	if (!slot->tally)
		slot->tally = profile_tally(thread->feed->profile, thread->owner, function,
					    thread->feed->owned);
	return slot->tally ? &slot->covered : NULL;
}

void thread_lose(struct thread *thread)
{
	/* A kernel stack empties at each system call, so its open calls are no likely parents. */
	if (thread->feed->in_kernel)
		thread->top = thread->frames;
	for (struct frame *frame = thread->frames; frame <= thread->top; frame++)
		frame_make_ghost(frame);
	parked_drop_all(thread);
	thread->detour.pending = false;
	thread->halves.count = 0;
	thread->callers.count = 0;
	flight_drop(thread);
	thread->after_loss = true;
}
