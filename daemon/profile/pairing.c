// SPDX-License-Identifier: GPL-2.0
/*
 * The pairing rules. The time between two events is the self time of the frame that is on top
 * once the second one has shown which frames are gone.
 */
#include "base/clock.h"
#include "profile/internal.h"

/* How far a real event's time can be out of order, or ahead of the clock. */
#define SKEW_MAX_NS NS_PER_S

/* An event of a bound probe, taken apart. */
struct step {
	struct thread *thread;
	struct profile *profile;
	struct probe *probe;
	struct event event;
	uint64_t sp;
	uint64_t caller; /* an entry's return address, or 0 */
	uint64_t gap_ns; /* since the thread's last event, until it is given to a frame */
};

static bool top_is_at(const struct thread *thread, uint64_t sp)
{
	return !thread_is_idle(thread) && word_sp(thread->top->word) == sp;
}

static bool has_jumped(const struct frame *frame)
{
	return frame->marks.state == FRAME_JUMPED || frame->marks.state == FRAME_MAYBE_JUMPED;
}

static bool has_return_probe(const struct thread *thread, const struct frame *frame)
{
	return thread->feed->probes.items[event_number(frame->word)].return_probe;
}

static void give_gap(struct step *step)
{
	step->thread->top->self_ns += step->gap_ns;
	step->gap_ns = 0;
}

/* A later exit at @sp cannot be that of a call which was parked there before. */
static void supersede_parked(struct thread *thread, uint64_t sp)
{
	if (thread->n_parked)
		parked_drop(thread, sp);
}

static void time_call(struct profile *profile, const struct frame *frame, uint64_t end_ns, bool cut,
		      bool estimated)
{
	struct tally *tally = frame_tally(frame);
	const uint64_t duration_ns = end_ns - MIN(frame->start_ns, end_ns);
	const uint32_t index = histogram_index(duration_ns);
	uint64_t *bucket = histogram_held(&tally->histogram, index);

	if (bucket) {
		++*bucket;
	} else if (histogram_add(&tally->histogram, index, 1) < 0) {
		profile->lost_events++;
		return;
	}
	tally_call(tally, &profile->tree.nodes[frame->node], frame, duration_ns, frame->self_ns);
	tally->cut_calls += cut;
	tally->estimated_calls += estimated;
}

/*
 * End the top frame and the rest of its chain. A member with a return probe waits for its own
 * exit, because after a longjmp a dead call looks just like a link of a chain.
 */
void pair_end_chain(struct thread *thread, uint64_t end_ns, bool cut)
{
	bool estimated = false;

	for (;;) {
		const struct frame *frame = thread->top--;

		estimated |= frame->marks.estimated;
		if (frame->marks.ghost)
			thread->top->self_ns += frame->self_ns;
		else
			time_call(thread->feed->profile, frame, end_ns, cut, estimated);
		if (UNLIKELY(thread->feed->has_thresholds) && !frame->marks.ghost)
			flight_leave(thread, frame, end_ns, cut);
		if (!frame->marks.link)
			return;
		if (has_return_probe(thread, thread->top)) {
			frame_set_state(thread->top, cut ? FRAME_RUNNING : FRAME_RETURNED);
			thread->top->jump_ns = end_ns;
			return;
		}
	}
}

/* The top frame's jump went to untraced code, whose time is the caller's like any such code's. */
static void cut_at_jump(struct thread *thread)
{
	struct frame *frame = thread->top;
	const uint64_t untraced_ns = frame->self_ns - frame->jump_self_ns;

	frame->self_ns = frame->jump_self_ns;
	frame->covered_before = *frame->covered - frame->jump_covered;
	supersede_parked(thread, word_sp(frame->word));
	pair_end_chain(thread, frame->jump_ns, true);
	thread->top->self_ns += untraced_ns;
}

/*
 * Park every frame above @survivor. Their own time passes to it, as an untimed callee's does,
 * except where they are known to be on a stack of their own.
 */
static void park_down_to(struct thread *thread, struct frame *survivor)
{
	const uint64_t parking = ++thread->parkings;

	for (struct frame *frame = survivor + 1; frame <= thread->top; frame++) {
		if (survivor == thread->frames || frame->marks.resumed ||
		    sp_above(word_sp(frame[-1].word), word_sp(frame->word)) > STACK_FAR)
			break;
		survivor->self_ns += frame->self_ns;
		frame->self_ns = frame->jump_self_ns = 0;
	}
	while (thread->top > survivor)
		park_chain(thread, parking);
}

static bool is_overtaken(const struct thread *thread, const struct frame *frame, uint64_t sp,
			 bool inclusive)
{
	return frame > thread->frames && sp_above(sp, word_sp(frame->word)) + inclusive > 0;
}

/* Remove the frames below @sp, and if @inclusive those at it. */
static void overtake(struct thread *thread, uint64_t sp, bool inclusive)
{
	struct frame *survivor;

	while (is_overtaken(thread, thread->top, sp, inclusive) && has_jumped(thread->top) &&
	       sp_above(sp, word_sp(thread->top->word)) <= STACK_FAR)
		cut_at_jump(thread);
	survivor = thread->top;
	while (is_overtaken(thread, survivor, sp, inclusive))
		survivor -= survivor->marks.link + 1;
	if (survivor != thread->top)
		park_down_to(thread, survivor);
}

/* Returns NULL, and counts the event as lost, if there is no room. */
static struct frame *push(struct step *step, uint32_t node)
{
	struct thread *thread = step->thread;
	uint64_t *covered = thread_covered(thread, step->probe->function);

	if (!covered || (thread->top == thread->last && !thread_reserve(thread, 1))) {
		step->profile->lost_events++;
		return NULL;
	}
	if (thread_is_idle(thread))
		thread->top->word = event_word(step->sp + 1, FRAME_SLOW);
	frame_open(++thread->top, &step->event, step->probe->function, node, covered);
	return thread->top;
}

static struct frame *push_call(struct step *step, uint32_t node)
{
	struct frame *frame = push(step, node);

	if (frame)
		frame_tally(frame)->entries++;
	if (frame && step->thread->feed->has_thresholds)
		flight_enter(step->thread);
	return frame;
}

/* Stand in for a call whose entry was not seen. */
static struct frame *push_ghost(struct step *step)
{
	struct frame *frame;

	overtake(step->thread, step->sp, true);
	supersede_parked(step->thread, step->sp);
	give_gap(step);
	frame = push(step, step->thread->top->node);
	if (frame)
		frame_make_ghost(frame);
	return frame;
}

/* A frame of @function among the first @count of @chain, or NULL. */
static struct frame *find_in_chain(struct profile *profile, struct frame *chain, uint32_t count,
				   uint32_t function)
{
	uint32_t *hint = &profile->functions.items[function].chain_hint;

	if (*hint < count && chain[*hint].function == function)
		return &chain[*hint];
	for (uint32_t i = 0; i < count; i++) {
		if (chain[i].function == function) {
			*hint = i;
			return &chain[i];
		}
	}
	return NULL;
}

/* A long chain gives up the duration of its last call if an earlier one covers its time. */
static void shorten_chain(struct step *step)
{
	struct frame *top = step->thread->top;
	struct frame *earlier =
		find_in_chain(step->profile, top - top->marks.link, top->marks.link, top->function);

	/* Time beneath a root must not pass to a call from before the chain reached it. */
	if (earlier && earlier->node == TREE_ROOT)
		while (earlier < top &&
		       (earlier->node != top->node || earlier->function != top->function))
			earlier++;
	if (!earlier || earlier == top)
		return;
	earlier->self_ns += top->self_ns;
	top[-1].marks.estimated |= top->marks.estimated;
	step->thread->top--;
}

static void extend_chain(struct step *step)
{
	struct thread *thread = step->thread;
	struct tree *tree = &step->profile->tree;
	struct frame *top = thread->top;
	const bool guess = top->marks.state == FRAME_MAYBE_JUMPED;
	const struct frame *earlier = find_in_chain(step->profile, top - top->marks.link,
						    top->marks.link + 1, step->probe->function);
	uint32_t node;

	/* A function that was outside every root may now be beneath one. */
	if (earlier && earlier->node != TREE_ROOT) {
		node = earlier->node;
		tree->nodes[node].recursive = true;
	} else {
		node = tree_child(tree, top->node | (guess ? TREE_GUESS : 0),
				  step->probe->function);
	}
	tree->nodes[node].calls++;
	give_gap(step);
	top->marks.estimated |= guess;
	frame_set_state(top, FRAME_CHAINED);
	if (top->marks.link >= CHAIN_MAX)
		shorten_chain(step);
	top = push_call(step, node);
	if (!top) {
		thread_lose(thread);
		return;
	}
	top->marks.link = top[-1].marks.link + 1;
	frame_set_state(top, FRAME_RUNNING);
}

/* Whether an entry at the top frame's stack pointer is its tail call. */
static bool continues_chain(const struct step *step)
{
	const struct frame *top = step->thread->top;

	if (top->marks.ghost)
		return false;
	switch (top->marks.state) {
	case FRAME_JUMPED:
		return top->target == step->probe->function;
	case FRAME_MAYBE_JUMPED:
		/* A call made since the jump shows that it did not land on this entry. */
		return top->jump_ns == step->thread->now_ns;
	case FRAME_RUNNING:
		return has_return_probe(step->thread, top);
	default:
		return false;
	}
}

/* The interrupted frames are back, so the handler's parent was none of the ones that remained. */
static void end_detour(struct step *step)
{
	struct thread *thread = step->thread;

	thread->detour.pending = false;
	step->profile->tree.nodes[thread->detour.handler_node].estimated = true;
}

/* After a handler on a higher stack, the interrupted code may go on with a call, not an exit. */
static void return_from_detour(struct step *step)
{
	struct thread *thread = step->thread;
	const uint64_t sp = thread->detour.interrupted_sp;
	const int64_t below = sp_above(sp, step->sp);

	if (below < 0 || below > STACK_NEAR)
		return;
	if (!thread_is_idle(thread) &&
	    sp_above(word_sp(thread->top->word), thread->detour.handler_sp) <= 0)
		return;
	if (parked_resume(thread, sp))
		end_detour(step);
}

static void begin_call(struct step *step)
{
	struct thread *thread = step->thread;
	struct tree *tree = &step->profile->tree;
	const struct frame *innermost = thread->top;
	const bool switched = !thread_is_idle(thread) &&
			      llabs(sp_above(step->sp, word_sp(innermost->word))) > STACK_FAR;
	const uint64_t parkings = thread->parkings;
	uint32_t parent, site, node;

	overtake(thread, step->sp, true);
	give_gap(step);
	parent = thread->top->node | (switched ? TREE_GUESS : 0);
	site = step->caller ? callers_site(thread, step->caller) : 0;
	node = site ? tree_child_at(tree, parent, step->probe->function, site) :
		      tree_child(tree, parent, step->probe->function);
	tree->nodes[node].calls++;
	/* After an exception, the next call is made from about where the unwound one was. */
	if (thread->parkings != parkings &&
	    sp_above(step->sp, word_sp(thread->top[1].word)) > STACK_NEAR)
		thread->detour = (struct detour){ .pending = true,
						  .handler_node = node,
						  .handler_sp = step->sp,
						  .interrupted_sp = word_sp(innermost->word) };
	supersede_parked(thread, step->sp);
	push_call(step, node);
}

static void on_entry(struct step *step)
{
	struct thread *thread = step->thread;

	if (thread->callers.count)
		step->caller = callers_pop(thread, step->event.word);
	/* The loss may have ended with the EVENT_LOOP that makes this entry no call. */
	if (thread->after_loss && step->probe->loops) {
		push_ghost(step);
		return;
	}
	if (thread->detour.pending)
		return_from_detour(step);
	if (top_is_at(thread, step->sp) && thread->top->marks.state == FRAME_LOOPING &&
	    thread->top->function == step->probe->function) {
		give_gap(step);
		frame_set_state(thread->top, FRAME_RUNNING);
		thread->top->word |= FRAME_LOOPED;
	} else if (top_is_at(thread, step->sp) && continues_chain(step)) {
		supersede_parked(thread, step->sp);
		extend_chain(step);
	} else {
		begin_call(step);
	}
}

/* The last call of @function in the chain that ends in @top, or NULL. */
static const struct frame *chain_member(const struct frame *top, uint32_t function)
{
	for (const struct frame *frame = top; frame >= top - top->marks.link; frame--)
		if (frame->function == function)
			return frame;
	return NULL;
}

/* Bring the call that an exit, a jump or a loop belongs to to the top. False if it is unknown. */
static bool find_call(struct step *step)
{
	struct thread *thread = step->thread;
	const struct frame *member;

	if (!top_is_at(thread, step->sp))
		overtake(thread, step->sp, false);
	if (!top_is_at(thread, step->sp)) {
		const struct frame *parked = parked_at(thread, step->sp);

		if (!parked || !chain_member(parked, step->probe->function))
			return false;
		give_gap(step);
		if (!parked_resume(thread, step->sp))
			return false;
		if (thread->detour.pending && !parked_at(thread, thread->detour.interrupted_sp))
			end_detour(step);
	}
	member = chain_member(thread->top, step->probe->function);
	if (!member) {
		overtake(thread, step->sp, true);
		return false;
	}
	/* A return probe fires for each call of a true chain, the last one first. */
	for (; step->probe->return_probe && thread->top > member; thread->top--) {
		frame_tally(thread->top)->unwound_calls += !thread->top->marks.ghost;
		thread->top[-1].self_ns += thread->top->self_ns;
	}
	return true;
}

static void on_return(struct step *step)
{
	struct thread *thread = step->thread;

	if (!find_call(step))
		return;
	if (thread->top->marks.state == FRAME_RETURNED) {
		pair_end_chain(thread, thread->top->jump_ns, false);
		return;
	}
	give_gap(step);
	pair_end_chain(thread, step->event.time_ns, false);
}

static void on_jump(struct step *step, enum frame_state state, uint32_t target)
{
	struct frame *top;

	if (!find_call(step) || step->thread->top->marks.ghost)
		return;
	give_gap(step);
	top = step->thread->top;
	frame_set_state(top, state);
	top->target = target;
	top->jump_ns = step->event.time_ns;
	top->jump_self_ns = top->self_ns;
	top->jump_covered = *top->covered - top->covered_before;
	if (state == FRAME_JUMPED && target == FUNCTION_UNTRACED)
		cut_at_jump(step->thread);
}

static void on_loop(struct step *step)
{
	step->probe->loops = true;
	if (find_call(step) || push_ghost(step))
		frame_set_state(step->thread->top, FRAME_LOOPING);
}

static void dispatch(struct step *step, uint32_t code)
{
	const struct probe *probe = step->probe;

	if (code == EVENT_ENTRY)
		on_entry(step);
	else if (code == EVENT_EXIT)
		on_return(step);
	else if (code == EVENT_LOOP)
		on_loop(step);
	else if (code >= EVENT_TAIL_FIRST && code - EVENT_TAIL_FIRST < probe->n_tails)
		on_jump(step, FRAME_JUMPED, probe->tails[code - EVENT_TAIL_FIRST]);
	else if (code == EVENT_TAIL_UNKNOWN || code >= EVENT_TAIL_FIRST)
		on_jump(step, FRAME_MAYBE_JUMPED, FUNCTION_UNTRACED);
}

/* Clamp a time that is slightly out of order. One that cannot be true counts as a loss. */
static bool accept_time(struct thread *thread, uint64_t *time_ns)
{
	if (*time_ns < thread->now_ns && thread->now_ns - *time_ns <= SKEW_MAX_NS) {
		*time_ns = thread->now_ns;
		return true;
	}
	if (*time_ns >= thread->now_ns && *time_ns <= now_ns() + SKEW_MAX_NS)
		return true;
	thread->feed->profile->lost_events++;
	thread_lose(thread);
	thread->now_ns = MIN(thread->now_ns, *time_ns);
	return false;
}

void pair_event(struct thread *thread, struct event event)
{
	struct feed *feed = thread->feed;
	const uint32_t number = event_number(event.word);
	struct step step;

	if (number >= feed->probes.count ||
	    feed->probes.items[number].function == FUNCTION_UNTRACED)
		return;
	/* These have no stack pointer, and their time passes with the next event that has one. */
	if (event_has_data(event.word)) {
		values_event(thread, event.word);
		if (event_code(event.word) == EVENT_CALLER && feed->probes.items[number].by_site)
			callers_push(thread, event.word);
		return;
	}
	if ((event.time_ns < thread->now_ns || event.time_ns - thread->now_ns > GAP_USUAL_NS) &&
	    !accept_time(thread, &event.time_ns))
		return;
	step = (struct step){ .thread = thread,
			      .profile = feed->profile,
			      .probe = &feed->probes.items[number],
			      .event = event,
			      .sp = word_sp(event.word),
			      .gap_ns = event.time_ns - thread->now_ns };
	dispatch(&step, event_code(event.word));
	give_gap(&step);
	thread->now_ns = event.time_ns;
	thread->after_loss = false;
}

void pair_thread_end(struct thread *thread)
{
	while (!thread_is_idle(thread) && has_jumped(thread->top))
		cut_at_jump(thread);
	for (; !thread_is_idle(thread); thread->top--)
		frame_tally(thread->top)->unwound_calls += !thread->top->marks.ghost;
}
