// SPDX-License-Identifier: GPL-2.0
#include "object/parser/plain/body.h"

#include "object/parser/tail.h"

/* More padding than this is of no use, and a gap can be huge. */
#define GAP_MAX 128
#define PARTS_MAX 16

struct instruction *body_find(const struct body *body, uint64_t address)
{
	const size_t after = FIRST_AT_OR_AFTER(&body->instructions, address + 1);
	struct instruction *found = after ? &body->instructions.items[after - 1] : NULL;

	return found && address < instruction_end(found) ? found : NULL;
}

bool body_holds(const struct body *body, uint64_t address)
{
	for (size_t i = 0; i < body->pieces.count; i++)
		if (address >= body->pieces.items[i]->address &&
		    address < body->pieces.items[i]->end)
			return true;
	return false;
}

struct instruction *body_entry(const struct body *body)
{
	struct instruction *at = body_find(body, body->function->address);

	while ((at->traits & TRAIT_LANDING) && instruction_end(at) < body->function->end)
		at++;
	return at;
}

bool body_is_start(const struct body *body, uint64_t address)
{
	return address >= body->function->address && address <= body_entry(body)->address;
}

void body_mark_range(struct body *body, uint64_t address, uint64_t size, uint16_t marks)
{
	struct instruction *at =
		body_find(body, address) ?:
			body->instructions.items + FIRST_AT_OR_AFTER(&body->instructions, address);

	for (; at < body_end(body) && at->address < address + size; at++)
		at->marks |= marks;
}

/* Where instructions have one size, decoding goes on after data. */
static struct instruction data_at(const struct body *body, uint64_t address, uint64_t end)
{
	const size_t size = body_isa(body)->decode->rules->jump_size;

	return (struct instruction){ .address = address,
				     .traits = TRAIT_PINNED | TRAIT_NO_UPROBE,
				     .marks = MARK_DATA,
				     .length = (uint8_t)MIN(size - address % size, end - address),
				     .flow = FLOW_STOP };
}

static int decode_piece(struct body *body, struct piece *piece)
{
	const uint8_t *code = body_bytes(body, piece->address);
	const uint64_t limit = MIN(piece->limit, piece->end + GAP_MAX);
	struct layout *layout = body->layout;
	struct instruction instruction;

	for (uint64_t at = piece->address; at < limit; at += instruction.length) {
		const bool in_gap = at >= piece->end;
		const bool decoded = body_isa(body)->decode->instruction(
			code + (at - piece->address), (in_gap ? limit : piece->end) - at, at,
			&instruction);

		if (in_gap && (!decoded || !(instruction.traits & TRAIT_PADDING)))
			break;
		if (!decoded && !body_is_walked(body))
			return -EILSEQ;
		if (!decoded || (!in_gap && layout_is_data(layout, at, instruction.length)))
			instruction = data_at(body, at, piece->end);
		if (in_gap)
			instruction.marks = MARK_GAP;
		else
			layout_set(layout, layout->boundaries, at);
		if (at == piece->address)
			instruction.marks |= MARK_FIRST | MARK_TARGET | MARK_REACHED;
		if (ARRAY_PUSH(&body->instructions, instruction) < 0)
			return -ENOMEM;
	}
	piece->swept = true;
	return ARRAY_PUSH(&body->pieces, piece);
}

static int adopt(struct body *body, struct piece *piece)
{
	if (!piece || body_holds(body, piece->address))
		return 0;
	if (piece_find_owner(body->layout, piece) < 0)
		return -ENOMEM;
	if (piece->owner != body->function)
		return 0;
	return body->pieces.count < PARTS_MAX ? decode_piece(body, piece) : -EILSEQ;
}

/*
 * To work around an erratum, a linker moves one instruction to a stub, and puts a jump there in its
 * place. The stub jumps back, so all that is like an instruction that goes on to the next.
 */
static void close_detour(const struct body *body, struct instruction *jump)
{
	const struct bytes code = binary_code(body->layout->binary, jump->target);
	const struct decode_ops *ops = body_isa(body)->decode;
	struct instruction moved, back;

	if (!body_next(body, jump) ||
	    !ops->instruction(code.data, code.size, jump->target, &moved) ||
	    moved.flow != FLOW_NEXT || ops->moves_stack(code.data, &moved) ||
	    !ops->instruction(code.data + moved.length, code.size - moved.length,
			      instruction_end(&moved), &back) ||
	    back.flow != FLOW_JUMP || back.target != instruction_end(jump))
		return;
	jump->flow = FLOW_NEXT;
	jump->operand = OPERAND_NONE;
}

static void follow_linker_stubs(const struct body *body, struct instruction *jump)
{
	const uint64_t target = jump->target;

	if (jump->flow == FLOW_JUMP)
		close_detour(body, jump);
	if (!piece_at(body->layout, target))
		jump->target = tail_skip_veneers(body->layout->binary, body->thunks, target);
}

static int decode_function(struct body *body)
{
	int r = decode_piece(body, body->function);
	const size_t count = body->instructions.count;

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct instruction *at = &body->instructions.items[i];

		if (body_is_walked(body) && at->operand == OPERAND_CODE && at->flow != FLOW_CALL &&
		    !body_holds(body, at->target))
			follow_linker_stubs(body, at);
		if (at->operand == OPERAND_CODE && at->flow != FLOW_CALL &&
		    !body_holds(body, at->target))
			r = adopt(body, piece_at(body->layout, at->target));
	}
	if (r == 0)
		r = adopt(body, piece_beside(body->layout, body->function, 1));
	if (body->pieces.count > 1)
		SORT(&body->instructions, compare_addresses);
	return r;
}

/* False if @address is in the middle of an instruction, which then has to stay as it is. */
static bool mark_arrival(struct body *body, uint64_t address, uint16_t marks)
{
	struct instruction *at = body_find(body, address);

	if (!at)
		return true;
	if (at->address == address) {
		at->marks |= marks;
		return true;
	}
	at->marks |= marks | MARK_PINNED;
	return (at->traits & TRAIT_SKIPPABLE) && address == at->address + 1;
}

static void mark_label(struct body *body, const struct instruction *taker)
{
	const struct instruction *label;

	if (taker->target == body->function->address || !body_holds(body, taker->target))
		return;
	label = body_find(body, taker->target);
	if (taker->operand == OPERAND_CONSTANT && label->address != taker->target)
		return;
	body->has_labels = body->takes_labels = true;
	mark_arrival(body, taker->target, MARK_TARGET);
}

static int mark_own_targets(struct body *body)
{
	for (struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		if (at->flow == FLOW_CALL && at + 1 < body_end(body))
			at[1].marks |= MARK_TARGET;
		if (at->operand == OPERAND_CODE) {
			if (!mark_arrival(body, at->target, MARK_TARGET | MARK_REACHED))
				return -EILSEQ;
			body->calls_itself_inside |= at->flow == FLOW_CALL &&
						     at->target != body->function->address &&
						     body_holds(body, at->target);
		} else if (at->operand == OPERAND_ADDRESS ||
			   (at->operand == OPERAND_CONSTANT && body->layout->fixed)) {
			mark_label(body, at);
		} else if (at->operand == OPERAND_SLOT && !body_is_walked(body) &&
			   body_holds(body, at->target)) {
			body_mark_range(body, at->target, WINDOW_MAX, MARK_PINNED);
		}
	}
	return 0;
}

static int mark_foreign_targets(struct body *body, const struct piece *piece)
{
	const struct addresses *relocated = &body->layout->relocated;
	int r = references_into(body->layout, piece, &body->references);

	for (size_t i = 0; r == 0 && i < body->references.count; i++) {
		const struct reference *reference = &body->references.items[i];

		mark_arrival(body, reference->target,
			     MARK_TARGET | (reference->kind == REFERENCE_ADDRESS ?
						    0 :
						    MARK_REACHED | MARK_ENTERED));
	}
	for (size_t i = FIRST_AT_OR_AFTER(relocated, piece->address);
	     i < relocated->count && relocated->items[i] < piece->limit; i++)
		body_mark_range(body, relocated->items[i], sizeof(uint64_t), MARK_PINNED);

	body->addresses.count = 0;
	if (r == 0 && piece->unwind)
		r = unwind_landing_pads(body->layout->binary, piece->unwind, &body->addresses);
	for (size_t i = 0; r == 0 && i < body->addresses.count; i++)
		if (!mark_arrival(body, body->addresses.items[i],
				  MARK_TARGET | MARK_REACHED | MARK_ENTERED))
			r = -EILSEQ;
	return r;
}

static void mark_pointed(struct body *body)
{
	for (struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		if (at->address == body->function->address ||
		    !layout_test(body->layout, body->layout->pointed, at->address))
			continue;
		at->marks |= MARK_TARGET;
		body->has_labels |= !(at->marks & MARK_GAP);
	}
}

/*
 * Returns whether some code has no known way in. It may be data, and gets no site, unless an
 * unresolved jump can explain it.
 */
static bool mark_live(struct body *body)
{
	const uint16_t ways_in = body->has_indirect ? MARK_TARGET : MARK_REACHED;
	bool live = false, dead = false, orphans = false;

	for (struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		at->marks &= ~(MARK_LIVE | MARK_DEAD);
		dead = dead && (at->traits & TRAIT_PADDING) && !(at->marks & MARK_TARGET);
		if (dead) {
			at->marks |= MARK_DEAD;
			continue;
		}
		live = live || (at->marks & ways_in) || body->unresolved;
		at->marks |= live ? MARK_LIVE : 0;
		orphans |= !live && !(at->traits & TRAIT_PADDING) && at->flow != FLOW_STOP;
		live = live && falls_through(at);
		dead = !falls_through(at) && at->flow != FLOW_STOP;
	}
	return orphans;
}

int body_read(struct body *body, struct piece *function)
{
	int r;

	body->function = function;
	body->pieces.count = body->instructions.count = 0;
	body->has_labels = body->takes_labels = body->has_indirect = body->unresolved = false;
	body->table_to_start = body->calls_itself_inside = false;

	r = decode_function(body) ?: mark_own_targets(body);
	for (size_t i = 0; r == 0 && i < body->pieces.count; i++)
		r = mark_foreign_targets(body, body->pieces.items[i]);
	if (r < 0)
		return r;
	mark_pointed(body);
	if (body_is_walked(body))
		return body_walk(body) ?: body_mark_exclusive(body);
	if (body_resolve_jumps(body) < 0)
		return -ENOMEM;
	if (mark_live(body) && body->has_indirect) {
		body->unresolved = true;
		mark_live(body);
	}
	return 0;
}
