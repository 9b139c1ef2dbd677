/* SPDX-License-Identifier: GPL-2.0 */
/* Clang drops the segment from the per-CPU operands that the kernel writes for gcc. */
#undef CONFIG_CC_HAS_NAMED_AS
#undef CONFIG_USE_X86_SEG_SUPPORT

/* A symbol at the end of each section of code, so that no function is the last. */
asm(".irp name, .text, .init.text, .exit.text\n"
    ".pushsection \\name, 99, \"ax\"\n"
    "xray_end\\name: int3\n"
    ".popsection\n"
    ".endr");
