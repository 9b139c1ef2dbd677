// SPDX-License-Identifier: GPL-2.0
#include "arch/stub.h"

__asm__(".pushsection .rodata\n"
	".globl runtime_code, runtime_code_end\n"
	".balign 16\n"
	"runtime_code:\n"
	".incbin \"runtime.bin\"\n"
	"runtime_code_end:\n"
	".popsection\n");
