/* SPDX-License-Identifier: GPL-2.0 */
/* A 32-bit program that says "ready" and echoes its input. It needs no C library.
 * It makes the calls of i386 even when it is built for x32. */
	.globl _start, echo
	.type _start, %function
	.type echo, %function
	.text
_start:
	mov $line, %ecx
	mov $6, %eax
1:	mov %eax, %edx
	call echo
	mov $3, %eax /* read */
	mov $0, %ebx
	mov $64, %edx
	int $0x80
	test %eax, %eax
	jg 1b
	mov %eax, %ebx
	mov $1, %eax /* exit */
	int $0x80
	.size _start, . - _start

echo:
	mov $4, %eax /* write */
	mov $1, %ebx
	int $0x80
	ret
	.size echo, . - echo

	.data
line:	.ascii "ready\n"
	.space 64
