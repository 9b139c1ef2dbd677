/* SPDX-License-Identifier: GPL-2.0 */
/* A 32-bit program that says "ready" and echoes its input. It needs no C library. */
	.globl _start, echo
	.type _start, %function
	.type echo, %function
	.text
_start:
	ldr r1, =line
	mov r0, #6
1:	mov r2, r0
	bl echo
	mov r7, #3 /* read */
	mov r0, #0
	mov r2, #64
	svc #0
	cmp r0, #0
	bgt 1b
	mov r7, #1 /* exit */
	svc #0
	.size _start, . - _start

echo:
	mov r7, #4 /* write */
	mov r0, #1
	svc #0
	bx lr
	.size echo, . - echo

	.data
line:	.ascii "ready\n"
	.space 64
