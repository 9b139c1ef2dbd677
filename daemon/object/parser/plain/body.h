/* SPDX-License-Identifier: GPL-2.0 */
/* One function, decoded, with all the ways in which control can reach its instructions. */
#pragma once

#include "object/parser/finder.h"
#include "object/parser/plain/layout.h"

enum mark {
	MARK_TARGET = 1 << 0,	/* control may arrive here other than from the instruction before */
	MARK_REACHED = 1 << 1,	/* and a branch or an exception does */
	MARK_FIRST = 1 << 2,	/* of a piece */
	MARK_GAP = 1 << 3,	/* it lies after the end of its piece */
	MARK_LIVE = 1 << 4,	/* it can run */
	MARK_DEAD = 1 << 5,	/* padding that cannot */
	MARK_PINNED = 1 << 6,	/* its bytes must stay */
	MARK_TAKEN = 1 << 7,	/* it lies in a window, or in code that is reserved */
	MARK_INTERNAL = 1 << 8, /* an indirect jump that stays in the function */
	MARK_COVERED = 1 << 9,	/* a way out that a compiler-made site sees */
	MARK_PROLOGUE = 1 << 10, /* it runs before the frame is complete */
	MARK_SITE = 1 << 11,
	MARK_DATA = 1 << 12,	  /* it is no instruction */
	MARK_ENTERED = 1 << 13,	  /* other code, or an exception, leads here */
	MARK_EXCLUSIVE = 1 << 14, /* it lies in the loop of an exclusive load and store */
};

/* What body_walk() knows of the moment before an instruction runs. */
struct visit {
	struct stack_depths depths;
	uint32_t round; /* 0 if it never does */
};

/* Straight code that ends in a return, or in a jump to another function. */
struct outlined {
	struct instruction last;
	struct stack_depths
		depths; /* the caller sets those at its start, and gets those at @last */
	bool writes_result;
};

struct body {
	struct layout *layout;
	const struct extents *thunks; /* from tail_find_thunks() */
	struct piece *function;
	ARRAY(struct piece *) pieces;		/* the function, then its cold parts */
	ARRAY(struct instruction) instructions; /* sorted; with the padding after each piece */
	bool has_labels;			/* something points into it */
	bool takes_labels;			/* it computes such a pointer itself */
	bool has_indirect;			/* it has a jump through a register or a table */
	bool unresolved;			/* which may go to any of its instructions */
	bool table_to_start;			/* a jump table leads to its start */
	bool calls_itself_inside;

	/* Room that is used again for each function. */
	ARRAY(struct visit) visits; /* one for each instruction, if it is walked */
	struct references references;
	struct addresses addresses;
};

static inline const struct isa *body_isa(const struct body *body)
{
	return body->layout->binary->isa;
}

static inline struct instruction *body_end(const struct body *body)
{
	return body->instructions.items + body->instructions.count;
}

static inline uint64_t instruction_end(const struct instruction *instruction)
{
	return instruction->address + instruction->length;
}

static inline bool falls_through(const struct instruction *instruction)
{
	return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_CALL ||
	       instruction->flow == FLOW_BRANCH;
}

static inline bool is_indirect_jump(const struct instruction *at)
{
	return at->flow == FLOW_JUMP && at->operand == OPERAND_NONE;
}

/* The instruction after @at in the same piece, or NULL. */
static inline struct instruction *body_next(const struct body *body, const struct instruction *at)
{
	struct instruction *next = body->instructions.items + (at - body->instructions.items) + 1;

	return next < body_end(body) && !(next->marks & (MARK_FIRST | MARK_GAP)) ? next : NULL;
}

static inline bool body_is_walked(const struct body *body)
{
	return body->layout->binary->isa->decode->track_stack;
}

static inline struct visit *body_visit(const struct body *body, const struct instruction *at)
{
	return &body->visits.items[at - body->instructions.items];
}

/* How far the stack pointer is below the entry's just before @at, or STACK_UNKNOWN. */
static inline int32_t body_depth(const struct body *body, const struct instruction *at)
{
	return body_is_walked(body) && body_visit(body, at)->round ?
		       body_visit(body, at)->depths.sp :
		       STACK_UNKNOWN;
}

static inline const uint8_t *body_bytes(const struct body *body, uint64_t address)
{
	return binary_code(body->layout->binary, address).data;
}

/* Decode @function into @body. -EILSEQ if it is not all sound instructions, or -ENOMEM. */
int body_read(struct body *body, struct piece *function);

/* The instruction, or the padding, that holds the byte at @address; or NULL. */
struct instruction *body_find(const struct body *body, uint64_t address);

/* Whether @address lies in one of its pieces. */
bool body_holds(const struct body *body, uint64_t address);

/* The function's first instruction after the landing marks. */
struct instruction *body_entry(const struct body *body);

/* Whether a jump to @address passes that instruction as a call would. */
bool body_is_start(const struct body *body, uint64_t address);

/* Give @marks to the instructions that hold any of the @size bytes at @address. */
void body_mark_range(struct body *body, uint64_t address, uint64_t size, uint16_t marks);

/* Mark the targets of jump tables, and judge each indirect jump. Returns 0 or -ENOMEM. */
int body_resolve_jumps(struct body *body);

/* Instead of that, where body_is_walked(): mark all that is live too. Fails like body_read(). */
int body_walk(struct body *body);

struct indirect body_trace(const struct body *body, const struct instruction *jump);

/* Returns 0 or -ENOMEM. */
int body_mark_exclusive(struct body *body);

/* The state just before @at. */
enum frame_state body_frame_state(const struct body *body, const struct instruction *at);

/* Whether it runs straight through, and leaves with another stack pointer than it came with. */
bool body_borrows_frame(const struct body *body);

/* Whether it makes a call whose callee starts with the same stack pointer as it did. */
bool body_calls_without_frame(const struct body *body);

/* False if the code at @address is no such thing. Only where body_is_walked(). */
bool outlined_read(const struct body *body, uint64_t address, struct outlined *outlined);

/* Add the sites that @plan lacks, or an obstacle. Returns 0 or -ENOMEM. */
int body_add_sites(struct body *body, struct plan *plan);

/* Add a window for each site that has none, where one is safe. Returns 0 or -ENOMEM. */
int body_add_windows(struct body *body, struct plan *plan);
