/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What stubs call, with the tag in %edi and the function's entry SP in %rsi. A routine may change
 * those two, and the flags unless it says that it keeps them. It keeps every other register.
 */
#include "arch/runtime/layout.h"

	.section .text.head, "ax"
	.globl runtime_head
	.hidden runtime_head
runtime_head:
anchor:		.quad 0
key_offset:	.long 0
		.long 0
	.irp routine, any, entry, event, count_keeping, entry_keeping, event_keeping
	.long \routine - runtime_head
	.endr

/* popf takes far longer than this pair. */
.macro save keep
	push	%rax
	push	%rcx
	push	%rdx
	.if \keep
	lahf
	seto	%al
	push	%rax
	.endif
.endm

.macro restore_and_return keep
	.if \keep
	pop	%rax
	add	$0x7f, %al
	sahf
	.endif
	pop	%rdx
	pop	%rcx
	pop	%rax
	ret
.endm

.macro routine name, counts, sends, keep
	.balign 64
\name:
	save	\keep
	mov	key_offset(%rip), %eax
	mov	anchor(%rip), %rcx
	movzwl	%fs:(%rax), %eax
	mov	(%rcx, %rax, 8), %rcx
	test	%rcx, %rcx
	jz	1f
	mov	%fs:0, %rax
	cmp	%rax, SLOT_OWNER(%rcx)
	jne	1f
	.if \sends
	mov	SLOT_HEAD(%rcx), %rax
	cmp	SLOT_LIMIT(%rcx), %rax
	jae	1f
	.endif
	.if \counts
	mov	%edi, %eax
	shr	$RUNTIME_CODE_BITS, %eax
	incq	SLOT_COUNTERS(%rcx, %rax, 8)
	.endif
	.if \sends
	shl	$RUNTIME_TAG_BITS, %rsi
	or	%rdi, %rsi
	mov	$RING_EVENT_SIZE, %edi
	xadd	%rdi, SLOT_HEAD(%rcx)
	mov	SLOT_MASK(%rcx), %rax
	and	%rdi, %rax
	add	SLOT_RING(%rcx), %rcx
	add	%rax, %rcx
	mov	%rsi, 8(%rcx)
	shr	$RING_LAP_SHIFT, %edi
	rdtsc
	mov	%eax, (%rcx)
	shl	$8, %edx
	mov	%dil, %dl
	mov	%edx, 4(%rcx)
	.endif
	restore_and_return \keep
1:	or	$(\counts * HIT_COUNT | \sends * HIT_EVENT), %edi
	call	call_runtime_hit
	restore_and_return \keep
.endm

	routine	entry, 1, 1, 0
	routine	event, 0, 1, 0
	routine	count_keeping, 1, 0, 1
	routine	entry_keeping, 1, 1, 1
	routine	event_keeping, 0, 1, 1

any:
	save	1
	call	call_runtime_hit
	restore_and_return 1

/* The C code has no vector instruction, so it needs no aligned stack. */
call_runtime_hit:
	push	%r8
	push	%r9
	push	%r10
	push	%r11
	call	runtime_hit
	pop	%r11
	pop	%r10
	pop	%r9
	pop	%r8
	ret

	.section .note.GNU-stack, "", @progbits
