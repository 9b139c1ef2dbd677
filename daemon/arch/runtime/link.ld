/* SPDX-License-Identifier: GPL-2.0 */
/* The runtime is copied into processes as it is, so it may have no data and no relocations. */
SECTIONS
{
	.text 0 : { *(.text.head) *(.text .text.* .rodata .rodata.*) }
	.forbidden : { *(.data .data.* .bss .bss.* .got .got.*) }
	/DISCARD/ : { *(.note* .comment .eh_frame) }
}
ASSERT(SIZEOF(.forbidden) == 0, "the runtime has writable data")
