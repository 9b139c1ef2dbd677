/* SPDX-License-Identifier: GPL-2.0 */
/* What the analysis of plain code needs to know of a processor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "arch/site.h"

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_RETURN,
	FLOW_STOP, /* it traps, or leaves in a way that no compiler uses */
};

/* What instruction.target is. */
enum operand {
	OPERAND_NONE,	  /* nothing; a call or jump goes where only the running program knows */
	OPERAND_CODE,	  /* where a direct call or jump goes */
	OPERAND_SLOT,	  /* memory that it reads or writes */
	OPERAND_ADDRESS,  /* an address that it computes from its own */
	OPERAND_CONSTANT, /* a number, which may be an address in a file that cannot move */
};

enum instruction_trait {
	TRAIT_PADDING = 1 << 0,	    /* assemblers and linkers fill gaps with it */
	TRAIT_LANDING = 1 << 1,	    /* it marks where an indirect branch may arrive */
	TRAIT_PINNED = 1 << 2,	    /* it cannot run from a stub */
	TRAIT_FAULTS = 1 << 3,	    /* it may fault on memory other than the stack */
	TRAIT_FRAME = 1 << 4,	    /* it builds a stack frame */
	TRAIT_EMULATED = 1 << 5,    /* a uprobe on it needs no single step */
	TRAIT_NO_UPROBE = 1 << 6,   /* some kernel refuses a uprobe on it */
	TRAIT_SYSTEM_CALL = 1 << 7, /* it enters the kernel */
	TRAIT_SKIPPABLE = 1 << 8,   /* from its second byte on it is the same, but not atomic */
	TRAIT_LOAD_EXCLUSIVE = 1 << 9,
	TRAIT_STORE_EXCLUSIVE = 1 << 10, /* it fails if much has happened since that load */
	TRAIT_CLEAR_EXCLUSIVE = 1 << 11, /* it gives up the store */
	TRAIT_LINK = 1 << 12,		 /* it jumps through the register that a call returns by */
};

struct instruction {
	uint64_t address; /* first, for compare_addresses() */
	uint64_t target;
	uint16_t traits;    /* enum instruction_trait */
	uint16_t marks;	    /* zero; for the caller's use */
	uint16_t condition; /* as in struct site; SITE_ALWAYS if no site can express the branch */
	uint8_t length;
	uint8_t flow : 4;    /* enum flow */
	uint8_t operand : 4; /* enum operand */
};

enum indirect_form {
	INDIRECT_POINTER, /* to an address that was stored whole */
	INDIRECT_TABLE,	  /* the same, from the array at indirect.table */
	INDIRECT_SUM,	  /* to the sum of indirect.registers, as with a table of distances */
	INDIRECT_OFFSET,  /* to indirect.base plus an entry of a table, shifted */
	INDIRECT_UNSEEN,  /* to a register that is set before the instructions given */
	INDIRECT_OTHER,
};

struct indirect {
	enum indirect_form form;
	uint64_t table;
	uint64_t registers; /* as from decode_ops.written_registers() */

	/* For INDIRECT_OFFSET. Where the code does not show them, these and the table are 0. */
	uint64_t base;
	uint32_t count;
	uint8_t entry_size;
	uint8_t shift;
	bool is_signed;
};

#define STACK_UNKNOWN INT32_MIN

/* How far below the entry's stack pointer the stack and frame pointers are, or STACK_UNKNOWN. */
struct stack_depths {
	int32_t sp, fp;
};

enum reference_kind {
	REFERENCE_JUMP,
	REFERENCE_CALL,
	REFERENCE_ADDRESS,
};

/* The code from @source on may refer to @target. Prefixes can come before @source. */
typedef void reference_fn(void *context, uint64_t source, uint64_t target,
			  enum reference_kind kind);

struct code_rules {
	uint32_t smallest_page;
	uint16_t condition_max;	 /* of struct site */
	uint8_t jump_size;	 /* of the jump to a stub */
	uint8_t short_jump_size; /* of the jump to a hop */
	uint16_t short_reach; /* a short jump goes less far than this from its own end; 0 if none */
	/* At a function's entry, the canonical frame address is this DWARF register plus this. */
	uint8_t stack_register;
	uint8_t entry_frame_offset;
	/* The GNU property, and its bit, that mark a file as fit for shadow stacks. */
	uint32_t feature_property;
	uint32_t shadow_stack_feature;
	/* The names, up to any dot, of the symbols at which data in text begins and ends; or NULL.
	 */
	const char *data_symbol, *code_symbol;
};

struct decode_ops {
	const struct code_rules *rules;

	/* @code holds the @size bytes from @address on. False if they begin with no instruction. */
	bool (*instruction)(const uint8_t *code, size_t size, uint64_t address,
			    struct instruction *instruction);

	/* In these, @code is the bytes of the instruction itself. */
	bool (*moves_stack)(const uint8_t *code, const struct instruction *instruction);
	uint64_t (*written_registers)(const uint8_t *code, const struct instruction *instruction);

	/* How the indirect @jump finds its target, judged by the straight code from @first up to
	 * it. */
	struct indirect (*trace_indirect)(const uint8_t *code, const struct instruction *first,
					  const struct instruction *jump);

	/* Entry @index of the table of distances at @address, which has @size bytes at most. */
	bool (*read_distance)(const uint8_t *table, size_t size, uint64_t address, size_t index,
			      uint64_t *target);

	/* Without decoding, report all that may be a far-reaching reference, and so some that are
	 * none. */
	void (*scan_far)(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
			 void *context);

	/* The same for the jumps that reach no further than code_rules.short_reach, if any. */
	void (*scan_near)(const uint8_t *code, size_t size, uint64_t address, reference_fn *report,
			  void *context);

	/* Whether the code is what a signal handler returns to. Unwinders know it by its bytes. */
	bool (*is_signal_return)(const uint8_t *code, size_t size);

	/* Whether the code holds the mark that precedes the abort handler of a restartable
	 * sequence. */
	bool (*has_abort_signature)(const uint8_t *code, size_t size);

	/*
	 * The rest is for processors whose instructions all have the size of a jump, and is NULL
	 * for the others. Their code is analysed by following its flow.
	 */

	/* Bring @depths past the instruction at @code. */
	void (*track_stack)(const uint8_t *code, struct stack_depths *depths);

	/* How many bytes the instruction at @code loads from its OPERAND_SLOT. */
	size_t (*literal_size)(const uint8_t *code);

	/* Whether the instruction at @code may write a register that holds a function's result. */
	bool (*writes_result)(const uint8_t *code);
};
