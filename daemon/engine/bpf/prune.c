// SPDX-License-Identifier: GPL-2.0
/* Takes uprobes out of batches. A link cannot shrink, so a smaller one takes over. */
#include <string.h>

#include "base/clock.h"
#include "engine/bpf/link.h"
#include "engine/bpf/tracefs.h"

#define PARKED_MAX 32
/* In place of a grace period, for the traps that began before an heir was there. */
#define HASTY_WAIT_NS NS_PER_MS

static bool is_needed(const struct batch *batch, const struct hook *hook)
{
	static const uint8_t needed_by[PARTS] = {
		[PART_COUNT] = TRAP_COUNTING,
		[PART_TIME] = TRAP_TIMING_SITES | TRAP_TIMING_RETURN,
		[PART_RETURN] = TRAP_TIMING_RETURN,
	};
	const struct program *program = batch->program;

	return program->counters[program->actions[hook->action].counter].mode &
	       needed_by[batch->part];
}

/* Move the needed hooks to the front and return their number. */
static size_t sort_out(struct batch *batch)
{
	struct hook *hooks = batch->hooks.items;
	size_t kept = 0;

	for (size_t i = 0; i < batch->hooks.count; i++) {
		const struct hook hook = hooks[i];

		if (is_needed(batch, &hook)) {
			hooks[i] = hooks[kept];
			hooks[kept++] = hook;
		}
	}
	return kept;
}

static struct trap_action *action_of(const struct batch *batch, size_t hook)
{
	return &batch->program->actions[batch->hooks.items[hook].action];
}

static void silence_from(const struct batch *batch, size_t first)
{
	for (size_t i = first; i < batch->hooks.count; i++)
		action_of(batch, i)->counter = 0;
}

static void replace_id(uint32_t *id, uint32_t from, uint32_t to)
{
	__atomic_compare_exchange_n(id, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* The heir may have an heir of its own by now, whose handover goes on. */
static void end_handover(const struct batch *batch)
{
	for (size_t i = 0; i < batch->kept; i++)
		replace_id(&action_of(batch, i)->successor, batch->heir_id, 0);
}

static void cancel_handover(struct batch *batch)
{
	batch_free(TAKE_PTR(batch->heir));
	end_handover(batch);
	batch->kept = 0;
}

/* The program keeps the overlap exact. */
static int begin_handover(const struct batches *batches, struct batch *batch, size_t kept)
{
	struct batch *heir = batch_new(batch->program, batch->image, batch->part);
	int r;

	if (!heir)
		return -ENOMEM;
	if (ARRAY_RESERVE(&heir->hooks, kept) < 0) {
		batch_free(heir);
		return -ENOMEM;
	}
	memcpy(heir->hooks.items, batch->hooks.items, kept * sizeof(struct hook));
	heir->hooks.count = heir->kept = batch->kept = kept;
	heir->lowest = batch->lowest;
	heir->highest = batch->highest;
	batch->heir = heir;
	batch->heir_id = heir->link.id;
	for (size_t i = 0; i < kept; i++) {
		__atomic_store_n(&action_of(batch, i)->oldest, batch->link.id, __ATOMIC_SEQ_CST);
		__atomic_store_n(&action_of(batch, i)->successor, heir->link.id, __ATOMIC_SEQ_CST);
	}
	r = batch->image->gone ? 0 : batch_link(batches, heir);
	if (r == 0 && heir->link.event && batch->program->on_link < 0)
		r = tracefs_wait_for_traps(heir->link.event);
	if (r == 0 || r == -ESRCH || batches_process_has_exited(batches))
		return 0;
	cancel_handover(batch);
	return r;
}

/* A link outlasts its closing while a child that is being started has the descriptor too. */
static void close_retired(void *data)
{
	struct batch *batch = data;

	batch_close(batch);
	for (size_t i = 0; i < batch->kept; i++)
		replace_id(&action_of(batch, i)->oldest, batch->link.id, batch->heir_id);
	end_handover(batch);
}

static void start_closing(struct batch *batch)
{
	if (!batch->closing.run)
		chore_start(&batch->closing, close_retired, batch);
}

/* To close an event blocks the changes of all others, so that is left for the end. */
static void retire(struct batches *batches, struct batch *batch)
{
	silence_from(batch, batch->kept);
	TAILQ_INSERT_TAIL(&batches->retired, batch, node);
	batches->n_retired++;
	if (batch->link.event)
		tracefs_park(batch->link.event);
	else
		start_closing(batch);
}

static void close_events(const struct batches *batches)
{
	struct batch *batch;

	TAILQ_FOREACH(batch, &batches->retired, node)
		start_closing(batch);
}

/* In order: an older batch can still run the actions that a younger one is to free. */
void batches_reap(struct batches *batches, size_t most)
{
	struct batch *next;

	for (struct batch *batch = TAILQ_FIRST(&batches->retired); batch; batch = next) {
		next = TAILQ_NEXT(batch, node);
		if (batches->n_retired > most)
			chore_wait(&batch->closing);
		if (!chore_is_over(&batch->closing))
			return;
		TAILQ_REMOVE(&batches->retired, batch, node);
		batches->n_retired--;
		batch_free(batch);
	}
}

static void trim_parked(struct batches *batches, size_t most)
{
	while (batches->n_parked > most) {
		struct batch *oldest = TAILQ_FIRST(&batches->parked);

		TAILQ_REMOVE(&batches->parked, oldest, node);
		batches->n_parked--;
		retire(batches, oldest);
	}
}

/* A return probe that is only parked would still swap return addresses. */
static void put_away(struct batches *batches, struct batch *batch)
{
	TAILQ_REMOVE(&batches->list, batch, node);
	if (!batch->key || !batch->link.event || batch->part == PART_RETURN) {
		retire(batches, batch);
		return;
	}
	tracefs_park(batch->link.event);
	TAILQ_INSERT_TAIL(&batches->parked, batch, node);
	batches->n_parked++;
}

/* A trap that is under way could miss both links. */
static int wait_for_traps(const struct program *program, bool hasty)
{
	if (program->on_link < 0)
		return 0;
	if (!hasty)
		return multi_wait_for_traps(program->on_link);
	sleep_ns(HASTY_WAIT_NS);
	return 0;
}

static int finish_handovers(struct batches *batches, bool hasty)
{
	const int r = wait_for_traps(batches->program, hasty);
	struct batch *next;

	for (struct batch *batch = TAILQ_FIRST(&batches->list); batch; batch = next) {
		next = TAILQ_NEXT(batch, node);
		if (batch->heir && r < 0)
			cancel_handover(batch);
		if (!batch->heir)
			continue;
		batch->heir->kept = 0;
		TAILQ_INSERT_BEFORE(batch, batch->heir, node);
		TAILQ_REMOVE(&batches->list, batch, node);
		retire(batches, batch);
	}
	return r;
}

struct pruning {
	bool hasty;
	bool deferred;	 /* a later pruning waits for the links to close */
	bool leaderless; /* replace the links that need the main thread, too */
	uint32_t lowest, highest;
};

static int prune(struct batches *batches, const struct pruning *how)
{
	bool handing_over = false;
	struct batch *next;
	int failure = 0, r;

	for (struct batch *batch = TAILQ_FIRST(&batches->list); batch; batch = next) {
		size_t kept;

		next = TAILQ_NEXT(batch, node);
		if (batch->highest < how->lowest || batch->lowest > how->highest)
			continue;
		kept = sort_out(batch);
		if (!kept) {
			put_away(batches, batch);
		} else if (kept < batch->hooks.count ||
			   (how->leaderless && batch->link.needs_leader)) {
			silence_from(batch, kept);
			batch->key = 0;
			r = begin_handover(batches, batch, kept);
			handing_over |= r == 0;
			failure = failure ?: r;
		}
	}
	r = handing_over ? finish_handovers(batches, how->hasty) : 0;
	trim_parked(batches, how->hasty ? PARKED_MAX : 0);
	close_events(batches);
	batches_reap(batches, how->hasty || how->deferred ? SIZE_MAX : 0);
	return failure ?: r;
}

int batches_prune(struct batches *batches)
{
	return prune(batches, &(struct pruning){ .highest = UINT32_MAX });
}

int batches_start_pruning(struct batches *batches)
{
	return prune(batches, &(struct pruning){ .deferred = true, .highest = UINT32_MAX });
}

int batches_prune_hastily(struct batches *batches, uint32_t lowest, uint32_t highest)
{
	return prune(batches,
		     &(struct pruning){ .hasty = true, .lowest = lowest, .highest = highest });
}

int batches_replace_leader_links(struct batches *batches)
{
	return prune(batches, &(struct pruning){ .leaderless = true, .highest = UINT32_MAX });
}
