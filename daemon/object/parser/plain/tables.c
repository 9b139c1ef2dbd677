// SPDX-License-Identifier: GPL-2.0
/*
 * Where indirect jumps can go. A stored pointer can only lead to a label, and those are marked
 * already. For tables of distances, every address that the function computes is tried as one, and
 * read for as long as it makes sense. No bound is trusted, so too many targets may be marked, but
 * not too few.
 */
#include <string.h>

#include "object/parser/plain/body.h"

/* How many instructions before a jump are searched for the source of its target. */
#define TRACE_MAX 24

struct tables {
	size_t count;
	uint64_t registers; /* that are given the address of one */
};

/*
 * The entry of a case that cannot happen may point at the end of a piece, or at an empty one. Nor
 * does a table end where it points into what may be a cold part that was not recognised.
 */
static bool may_be_case(const struct body *body, uint64_t target)
{
	const struct layout *layout = body->layout;
	const struct piece *before = piece_at(layout, target - 1);

	if (layout_test(layout, layout->starts, target))
		return true;
	return before &&
	       (before->end == target ||
		(!before->named && !layout_test(layout, layout->pointed, before->address)));
}

/*
 * Returns whether the bytes from @address up to @limit begin with a table. What looks like more of
 * it is kept clear of patches too, since the next address named may be a biased one, inside it.
 */
static bool mark_table(struct body *body, uint64_t address, uint64_t limit)
{
	const struct bytes table = loaded_bytes(body->layout->binary, address);
	bool found = false;
	uint64_t target, ignored;

	for (size_t i = 0;
	     body_isa(body)->decode->read_distance(table.data, table.size, address, i, &target);
	     i++) {
		struct instruction *at = body_holds(body, target) ? body_find(body, target) : NULL;

		if (!at || at->address != target) {
			if (!may_be_case(body, target))
				break;
		} else if (body_isa(body)->decode->read_distance(table.data,
								 MIN(table.size, limit - address),
								 address, i, &ignored)) {
			at->marks |= MARK_TARGET | MARK_REACHED;
			body->table_to_start |= target == body->function->address;
			found = true;
		} else {
			at->marks |= MARK_TARGET;
		}
	}
	return found;
}

static bool may_name_table(const struct body *body, const struct instruction *at)
{
	return at->operand == OPERAND_ADDRESS && !body_holds(body, at->target);
}

static int mark_tables(struct body *body, struct tables *tables)
{
	struct addresses *named = &body->addresses;

	named->count = 0;
	for (const struct instruction *at = body->instructions.items; at < body_end(body); at++)
		if (may_name_table(body, at) && ARRAY_PUSH(named, at->target) < 0)
			return -ENOMEM;
	SORT(named, compare_addresses);
	for (const struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		size_t next;

		if (!may_name_table(body, at))
			continue;
		next = FIRST_AT_OR_AFTER(named, at->target + 1);
		if (!mark_table(body, at->target,
				next < named->count ? named->items[next] : UINT64_MAX))
			continue;
		tables->count++;
		tables->registers |= body_isa(body)->decode->written_registers(
			body_bytes(body, at->address), at);
	}
	return 0;
}

struct indirect body_trace(const struct body *body, const struct instruction *jump)
{
	const struct instruction *first = jump;

	while (jump - first < TRACE_MAX && !(first->marks & MARK_FIRST) &&
	       (first[-1].flow == FLOW_NEXT || first[-1].flow == FLOW_BRANCH))
		first--;
	return body_isa(body)->decode->trace_indirect(body_bytes(body, first->address), first,
						      jump);
}

/* Whether the pointers at @address are a switch's cases. One of those may be the function's start.
 */
static bool mark_table_of_labels(struct body *body, uint64_t address)
{
	const struct bytes table = loaded_bytes(body->layout->binary, address);
	bool has_label = false, has_start = false;
	uint64_t target;

	for (size_t at = 0; at + sizeof(target) <= table.size; at += sizeof(target)) {
		memcpy(&target, table.data + at, sizeof(target));
		if (target == body->function->address)
			has_start = true;
		else if (body_holds(body, target))
			has_label = true;
		else if (!has_label || !may_be_case(body, target))
			break;
	}
	body->table_to_start |= has_label && has_start;
	return has_label;
}

static void judge(struct body *body, struct instruction *jump, const struct tables *tables,
		  size_t n_jumps)
{
	const struct indirect indirect = body_trace(body, jump);
	const bool has_targets = body->has_labels || tables->count;
	bool internal = false, resolved;

	switch (indirect.form) {
	case INDIRECT_SUM:
		internal = (indirect.registers & tables->registers) || tables->count >= n_jumps;
		resolved = internal && !body->takes_labels;
		break;
	case INDIRECT_TABLE:
		internal = mark_table_of_labels(body, indirect.table);
		resolved = !internal || indirect.table % sizeof(uint64_t) == 0;
		break;
	case INDIRECT_POINTER:
		resolved = true;
		break;
	case INDIRECT_UNSEEN:
		resolved = !body->takes_labels;
		break;
	default:
		resolved = false;
	}
	/* With a frame it is no tail call. With no label to go to either, it is like longjmp(). */
	if (!internal && body_frame_state(body, jump) == FRAME_BUILT) {
		internal = true;
		resolved = resolved && has_targets;
	}
	jump->marks |= internal ? MARK_INTERNAL : 0;
	body->unresolved |= !resolved;
}

int body_resolve_jumps(struct body *body)
{
	struct tables tables = {};
	size_t n_jumps = 0;

	for (const struct instruction *at = body->instructions.items; at < body_end(body); at++)
		n_jumps += is_indirect_jump(at);
	body->has_indirect = n_jumps;
	if (!n_jumps)
		return 0;
	if (mark_tables(body, &tables) < 0)
		return -ENOMEM;
	for (struct instruction *at = body->instructions.items; at < body_end(body); at++)
		if (is_indirect_jump(at))
			judge(body, at, &tables, n_jumps);
	return 0;
}
