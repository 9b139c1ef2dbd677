// SPDX-License-Identifier: GPL-2.0
/* Whether a frame is built, and code that works on the frame of another function. */
#include "object/parser/plain/body.h"

#define EPILOGUE_MAX 24
#define OUTLINED_MAX 64

/* Whether the last change to the stack in the straight code before @at gives some of it back. */
static bool follows_epilogue(const struct body *body, const struct instruction *at)
{
	for (int i = 0; i < EPILOGUE_MAX && !(at->marks & MARK_FIRST); i++) {
		struct stack_depths depths = { 0, STACK_UNKNOWN };

		at--;
		if (at->flow != FLOW_NEXT && at->flow != FLOW_BRANCH)
			break;
		body_isa(body)->decode->track_stack(body_bytes(body, at->address), &depths);
		if (depths.sp)
			return depths.sp < 0 && depths.sp != STACK_UNKNOWN;
	}
	return false;
}

enum frame_state body_frame_state(const struct body *body, const struct instruction *at)
{
	const int32_t depth = body_depth(body, at);

	if (depth != STACK_UNKNOWN)
		return depth ? FRAME_BUILT : FRAME_AS_AT_ENTRY;
	if (body_is_walked(body) && follows_epilogue(body, at))
		return FRAME_AS_AT_ENTRY;
	return unwind_frame_state(body_isa(body), body->layout->cfi, at->address);
}

bool outlined_read(const struct body *body, uint64_t address, struct outlined *outlined)
{
	const struct bytes code = binary_code(body->layout->binary, address);
	const struct decode_ops *ops = body_isa(body)->decode;
	struct instruction *last = &outlined->last;
	const struct piece *piece;
	size_t at = 0;

	for (int i = 0;; i++, at += last->length) {
		if (i == OUTLINED_MAX || at >= code.size ||
		    !ops->instruction(code.data + at, code.size - at, address + at, last))
			return false;
		if (last->flow != FLOW_NEXT)
			break;
		ops->track_stack(code.data + at, &outlined->depths);
		outlined->writes_result |= ops->writes_result(code.data + at);
	}
	if (last->flow != FLOW_JUMP || last->operand != OPERAND_CODE)
		return last->flow == FLOW_RETURN;
	piece = piece_at(body->layout, address);
	return piece && piece->end == instruction_end(last) &&
	       piece_at(body->layout, last->target) != piece;
}

bool body_borrows_frame(const struct body *body)
{
	const struct instruction *at = body_find(body, body->function->address);
	int32_t depth;

	while (at && (at->flow == FLOW_NEXT || at->flow == FLOW_CALL))
		at = body_next(body, at);
	depth = at ? body_depth(body, at) : STACK_UNKNOWN;
	if (depth == STACK_UNKNOWN || !depth)
		return false;
	return at->flow == FLOW_RETURN ||
	       (at->flow == FLOW_JUMP && depth < 0 && !body_holds(body, at->target));
}

bool body_calls_without_frame(const struct body *body)
{
	for (const struct instruction *at = body->instructions.items; at < body_end(body); at++) {
		const struct instruction *next = at->flow == FLOW_CALL ? body_next(body, at) : NULL;

		if (next && !body_depth(body, at) && (next->marks & MARK_LIVE))
			return true;
	}
	return false;
}
