// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the flow of a function whose instructions all have one size. A window is then a single
 * instruction, so it does not matter where control arrives. What matters is which words are code,
 * as most data decodes too, and whether the frame is built at a jump, which the unwind tables do
 * not say: clang 14 describes no epilogue.
 *
 * The walk goes in rounds. The first has what the entry surely leads to. Each later one starts from
 * a guess, and changes nothing that an earlier round has found.
 */
#include <string.h>

#include "object/parser/plain/body.h"

#define CASES_MAX 4096
#define TRIES_MAX 2 /* the second knows all the data that the first has found */

struct walk {
	struct body *body;
	const struct decode_ops *ops;
	ARRAY(struct instruction *) waiting; /* in this round */
	ARRAY(struct instruction *) calls;   /* which may not return, with a label after them */
	uint32_t round;
	int error;
};

static const struct stack_depths unknown = { STACK_UNKNOWN, STACK_UNKNOWN };

static struct instruction *starting_at(const struct body *body, uint64_t address)
{
	struct instruction *at = body_holds(body, address) ? body_find(body, address) : NULL;

	return at && at->address == address ? at : NULL;
}

static int32_t meet(int32_t a, int32_t b)
{
	return a == b ? a : STACK_UNKNOWN;
}

static void reach(struct walk *walk, struct instruction *at, struct stack_depths depths)
{
	struct visit *visit = at ? body_visit(walk->body, at) : NULL;

	if (!visit || (visit->round && visit->round != walk->round))
		return;
	if (visit->round) {
		depths = (struct stack_depths){ meet(depths.sp, visit->depths.sp),
						meet(depths.fp, visit->depths.fp) };
		if (depths.sp == visit->depths.sp && depths.fp == visit->depths.fp)
			return;
	}
	*visit = (struct visit){ depths, walk->round };
	if (at->marks & MARK_DATA)
		walk->error = -EILSEQ;
	else if (ARRAY_PUSH(&walk->waiting, at) < 0)
		walk->error = -ENOMEM;
}

/* The word that shows the straight code from @at on to be data, or NULL. */
static struct instruction *find_flaw(const struct body *body, struct instruction *at)
{
	for (; at && !body_visit(body, at)->round; at = body_next(body, at)) {
		if ((at->marks & MARK_DATA) ||
		    (at->operand == OPERAND_CODE && !body_bytes(body, at->target)))
			return at;
		if (!falls_through(at) || at->flow == FLOW_CALL || (at->traits & TRAIT_SYSTEM_CALL))
			break;
	}
	return NULL;
}

static bool read_case(const struct body *body, const struct indirect *table, size_t index,
		      uint64_t *target)
{
	const struct bytes bytes = loaded_bytes(body->layout->binary, table->table);
	const uint64_t sign = (uint64_t)table->is_signed << (8 * table->entry_size - 1);
	uint64_t entry = 0;

	if (index >= bytes.size / table->entry_size)
		return false;
	memcpy(&entry, bytes.data + index * table->entry_size, table->entry_size);
	*target = table->base + (((le64toh(entry) ^ sign) - sign) << table->shift);
	return true;
}

/* Where no test bounds a table, its cases are left to be found as code that has no way in. */
static void follow_table(struct walk *walk, struct instruction *jump, const struct indirect *table,
			 struct stack_depths depths)
{
	const size_t count = MIN(table->count ?: CASES_MAX, CASES_MAX);
	const bool may_loop = !depths.sp || depths.sp == STACK_UNKNOWN;
	struct body *body = walk->body;
	uint64_t target;

	if (table->base != table->table && body_holds(body, table->base))
		jump->marks |= MARK_INTERNAL;
	if (!table->base || !table->table) {
		body->table_to_start |= may_loop && body_is_start(body, table->base);
		return;
	}
	if (body_holds(body, table->table))
		body_mark_range(body, table->table,
				(uint64_t)(table->count ?: 1) * table->entry_size, MARK_DATA);
	for (size_t i = 0; i < count && read_case(body, table, i, &target); i++) {
		struct instruction *at = starting_at(body, target);

		if (!at && !table->count)
			break;
		if (!at)
			continue;
		jump->marks |= MARK_INTERNAL;
		body->table_to_start |= may_loop && body_is_start(body, target);
		if (table->count && !find_flaw(body, at)) {
			at->marks |= MARK_TARGET;
			reach(walk, at, depths);
		}
	}
}

/* What clang outlines can be part of its caller's prologue or epilogue. */
static struct stack_depths after_call(const struct body *body, const struct instruction *call,
				      struct stack_depths depths)
{
	struct outlined outlined = { .depths = depths };

	return call->operand == OPERAND_CODE && outlined_read(body, call->target, &outlined) ?
		       outlined.depths :
		       depths;
}

static void step(struct walk *walk, struct instruction *at)
{
	struct body *body = walk->body;
	struct stack_depths depths = body_visit(body, at)->depths;
	const uint8_t *code = body_bytes(body, at->address);
	struct instruction *next = falls_through(at) ? body_next(body, at) : NULL;

	walk->ops->track_stack(code, &depths);
	if (at->operand == OPERAND_SLOT && body_holds(body, at->target))
		body_mark_range(body, at->target, walk->ops->literal_size(code), MARK_DATA);
	if (at->operand == OPERAND_CODE &&
	    (at->flow != FLOW_CALL || at->target != body->function->address))
		reach(walk, starting_at(body, at->target), depths);
	if (is_indirect_jump(at)) {
		const struct indirect indirect = body_trace(body, at);

		body->has_indirect = true;
		if (indirect.form == INDIRECT_OFFSET)
			follow_table(walk, at, &indirect, depths);
	}
	if (at->flow != FLOW_CALL && !(at->traits & TRAIT_SYSTEM_CALL))
		reach(walk, next, depths);
	else if (next && (next->marks & MARK_REACHED))
		walk->error = walk->error ?: ARRAY_PUSH(&walk->calls, at);
	else if (next && !find_flaw(body, next))
		reach(walk, next, at->flow == FLOW_CALL ? after_call(body, at, depths) : depths);
}

static void run_round(struct walk *walk, struct instruction *from, struct stack_depths depths)
{
	walk->round++;
	reach(walk, from, depths);
	while (!walk->error && walk->waiting.count)
		step(walk, walk->waiting.items[--walk->waiting.count]);
}

static void walk_from(struct walk *walk, struct instruction *from, struct stack_depths depths)
{
	struct body *body = walk->body;

	run_round(walk, from, depths);
	for (size_t i = 0; !walk->error && i < walk->calls.count; i++) {
		struct instruction *call = walk->calls.items[i];

		if (!body_visit(body, call + 1)->round && !find_flaw(body, call + 1))
			run_round(walk, call + 1,
				  after_call(body, call, body_visit(body, call)->depths));
	}
	walk->calls.count = 0;
}

/* With a frame it is no tail call. Returns the depths at which the jumps that stay arrive. */
static struct stack_depths judge_indirect_jumps(struct body *body)
{
	struct stack_depths common = unknown;
	bool first = true;

	for (struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		const struct visit *visit = body_visit(body, at);

		if (!is_indirect_jump(at) || !visit->round)
			continue;
		if (body_frame_state(body, at) == FRAME_BUILT)
			at->marks |= MARK_INTERNAL;
		if (!(at->marks & MARK_INTERNAL))
			continue;
		common.sp = first ? visit->depths.sp : meet(common.sp, visit->depths.sp);
		common.fp = first ? visit->depths.fp : meet(common.fp, visit->depths.fp);
		first = false;
	}
	return common;
}

/* An indirect jump may lead to any code that nothing else does, but not to what follows data. */
static void walk_orphans(struct walk *walk)
{
	struct body *body = walk->body;
	const struct stack_depths depths = judge_indirect_jumps(body);
	bool in_data = false;

	for (struct instruction *at = body->instructions.items; !walk->error && at < body_end(body);
	     at++) {
		struct instruction *flaw;

		in_data = in_data && !body_visit(body, at)->round && !(at->marks & MARK_TARGET);
		if (in_data || body_visit(body, at)->round || (at->traits & TRAIT_PADDING))
			continue;
		flaw = find_flaw(body, at);
		in_data = flaw;
		if (flaw)
			at = flaw;
		else
			walk_from(walk, at, depths);
	}
}

/* Returns whether a word that was taken for code has turned out to be data. */
static bool walk_all(struct walk *walk)
{
	struct body *body = walk->body;
	bool misled = false;

	memset(body->visits.items, 0, body->instructions.count * sizeof(struct visit));
	walk_from(walk, body_find(body, body->function->address),
		  (struct stack_depths){ 0, STACK_UNKNOWN });
	for (struct instruction *at = body->instructions.items; !walk->error && at < body_end(body);
	     at++)
		if ((at->marks & (MARK_ENTERED | MARK_FIRST)) && !(at->marks & MARK_GAP) &&
		    !body_visit(body, at)->round && !find_flaw(body, at))
			walk_from(walk, at, unknown);
	if (body->has_indirect) {
		walk_orphans(walk);
		judge_indirect_jumps(body);
	}
	for (struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		at->marks =
			(at->marks & ~MARK_LIVE) | (body_visit(body, at)->round ? MARK_LIVE : 0);
		misled |= (at->marks & MARK_LIVE) && (at->marks & MARK_DATA);
	}
	return misled && !walk->error;
}

int body_walk(struct body *body)
{
	struct walk walk = { .body = body, .ops = body_isa(body)->decode };

	if (ARRAY_RESERVE(&body->visits, body->instructions.count) < 0)
		return -ENOMEM;
	for (int tries = 1; walk_all(&walk); tries++)
		if (tries == TRIES_MAX)
			walk.error = -EILSEQ;
	free(walk.waiting.items);
	free(walk.calls.items);
	return walk.error;
}
