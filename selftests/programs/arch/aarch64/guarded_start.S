/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The entry point of a program whose pages are guarded. Debian 12's start files have no landing
 * pads, so a program that is linked with them either runs unguarded or dies before main().
 */
	.text
	.globl	_start
	.type	_start, %function
_start:
	.cfi_startproc
	.cfi_undefined x30
	bti	c
	mov	x29, #0
	mov	x30, #0
	mov	x6, sp			/* the top of the stack */
	mov	x5, x0			/* the loader's finaliser */
	mov	x4, #0
	mov	x3, #0
	add	x2, sp, #8		/* argv */
	ldr	x1, [sp]		/* argc */
	adrp	x0, :got:main
	ldr	x0, [x0, :got_lo12:main]
	bl	__libc_start_main
	brk	#1
	.cfi_endproc
	.size	_start, . - _start

	.data
	.balign	8
	.globl	__dso_handle
	.hidden	__dso_handle
__dso_handle:
	.quad	__dso_handle

	/* NT_GNU_PROPERTY_TYPE_0, with GNU_PROPERTY_AARCH64_FEATURE_1_AND set to BTI and PAC. */
	.section .note.gnu.property, "a"
	.balign	8
	.long	4, 16, 5
	.asciz	"GNU"
	.long	0xc0000000, 4, 3, 0

	.section .note.GNU-stack, "", %progbits
