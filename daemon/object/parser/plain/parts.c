// SPDX-License-Identifier: GPL-2.0
/* Tells the cold parts of functions from functions, with or without symbols. */
#include "object/parser/plain/layout.h"

/* The other pieces that jump into one. */
struct jumpers {
	struct piece *only; /* NULL if there is none, or several */
	bool any;
	bool inside; /* some jump goes past its start */
};

static int find_jumpers(struct layout *layout, const struct piece *piece, struct jumpers *jumpers)
{
	CLEANUP(array_free) struct references found = {};

	if (references_into(layout, piece, &found) < 0)
		return -ENOMEM;
	*jumpers = (struct jumpers){};
	for (size_t i = 0; i < found.count; i++) {
		const struct reference *reference = &found.items[i];
		struct piece *source = piece_at(layout, reference->source);

		if (reference->kind != REFERENCE_JUMP || reference->target >= piece->end || !source)
			continue;
		jumpers->only = !jumpers->any || jumpers->only == source ? source : NULL;
		jumpers->any = true;
		jumpers->inside |= reference->target != piece->address;
	}
	return 0;
}

static bool has_indirect_jump(const struct layout *layout, const struct piece *piece)
{
	const uint8_t *code = binary_code(layout->binary, piece->address).data;
	struct instruction instruction;

	for (uint64_t at = piece->address; layout->binary->isa->decode->instruction(
		     code + (at - piece->address), piece->end - at, at, &instruction);
	     at += instruction.length)
		if (instruction.flow == FLOW_JUMP && instruction.operand == OPERAND_NONE)
			return true;
	return false;
}

/*
 * A compiler writes the unwind entry of a cold part right after that of its function, and the
 * linker puts the part's code before it. That tells a part with no frame from a function that is
 * only reached by one tail call, and finds a part that only a jump table leads to.
 */
int piece_find_owner(struct layout *layout, struct piece *piece)
{
	struct piece *before;
	struct jumpers jumpers;
	bool is_part;

	if (piece->owner_known || piece->named)
		return 0;
	piece->owner_known = true;
	is_part = piece->named_cold || unwind_frame_state(layout->binary->isa, layout->cfi,
							  piece->address) == FRAME_BUILT;
	if (!is_part && layout_test(layout, layout->pointed, piece->address))
		return 0;
	if (find_jumpers(layout, piece, &jumpers) < 0)
		return -ENOMEM;
	before = piece_beside(layout, piece, -1);
	if (before && before->address <= piece->address)
		before = NULL;

	if (!jumpers.any)
		piece->owner = before && has_indirect_jump(layout, before) ? before : NULL;
	else if (is_part || jumpers.inside || jumpers.only == before)
		piece->owner = jumpers.only;
	/* The jump to a label that is never reached can land on the next function's part. */
	if (!piece->owner && is_part)
		piece->owner = before;
	return 0;
}
