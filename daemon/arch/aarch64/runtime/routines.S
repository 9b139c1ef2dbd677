/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What stubs call, with the tag in x0 and the function's entry SP in x1. A routine may change x0 to
 * x4. It keeps every other register, and the flags, which no fast path touches.
 *
 * An addition to a slot is an exclusive pair, as ARMv8.0 has nothing else that a signal handler
 * cannot split. arch/runtime/layout.h argues the order of the accesses.
 */
#include "arch/runtime/layout.h"

	.section .text.head, "ax"
	.globl runtime_head
	.hidden runtime_head
	.balign	8
runtime_head:
anchor:		.quad 0
key_offset:	.long 0
		.long 0
	.irp routine, any, entry, event, count, entry, event
	.long \routine - runtime_head
	.endr

.macro routine name, counts, sends
	.balign 64
\name:
	ldr	x2, anchor
	ldrsw	x3, key_offset
	mrs	x4, tpidr_el0
	ldrh	w3, [x4, x3]
	ldr	x2, [x2, x3, lsl #3]
	cbz	x2, 1f
	ldr	x3, [x2, #SLOT_OWNER]
	eor	x3, x3, x4
	cbnz	x3, 1f
	.if \sends
	ldp	x3, x4, [x2, #SLOT_HEAD]!	/* and the limit; x2 now points to the head */
	sub	x3, x3, x4
	tbz	x3, #63, 1f
	orr	x1, x0, x1, lsl #RUNTIME_TAG_BITS
	.endif
	.if \counts
	lsr	x0, x0, #RUNTIME_CODE_BITS
	add	x0, x2, x0, lsl #3
	add	x0, x0, #SLOT_COUNTERS - \sends * SLOT_HEAD
2:	ldxr	x3, [x0]
	add	x3, x3, #1
	stxr	w4, x3, [x0]
	cbnz	w4, 2b
	.endif
	.if \sends
3:	ldxr	x0, [x2]
	add	x3, x0, #RING_EVENT_SIZE
	stlxr	w4, x3, [x2]			/* release: earlier events precede this head */
	cbnz	w4, 3b
	ldp	x3, x4, [x2, #SLOT_RING - SLOT_HEAD]	/* and the mask */
	and	x4, x4, x0
	add	x2, x2, x3
	add	x2, x2, x4
	str	x1, [x2, #8 - SLOT_HEAD]!
	sub	x2, x2, #8
	lsr	x0, x0, #RING_LAP_SHIFT
	isb					/* the counter is not read ahead of time */
	mrs	x3, cntvct_el0
	lsr	x4, x3, #32
	bfi	w0, w4, #8, #24
	bfi	x3, x0, #32, #32
	stlr	x3, [x2]			/* release: low and high, after the word */
	.endif
	ret
1:	movz	x2, #(\counts * HIT_COUNT | \sends * HIT_EVENT) >> 16, lsl #16
	orr	x0, x0, x2
	b	any
.endm

	routine	entry, 1, 1
	routine	event, 0, 1
	routine	count, 1, 0

/* The C code has no vector instruction. */
any:
	mrs	x2, nzcv
	stp	x2, x30, [sp, #-128]!
	stp	x5, x6, [sp, #16]
	stp	x7, x8, [sp, #32]
	stp	x9, x10, [sp, #48]
	stp	x11, x12, [sp, #64]
	stp	x13, x14, [sp, #80]
	stp	x15, x16, [sp, #96]
	stp	x17, x18, [sp, #112]
	bl	runtime_hit
	ldp	x5, x6, [sp, #16]
	ldp	x7, x8, [sp, #32]
	ldp	x9, x10, [sp, #48]
	ldp	x11, x12, [sp, #64]
	ldp	x13, x14, [sp, #80]
	ldp	x15, x16, [sp, #96]
	ldp	x17, x18, [sp, #112]
	ldp	x2, x30, [sp], #128
	msr	nzcv, x2
	ret

	.section .note.GNU-stack, "", @progbits
