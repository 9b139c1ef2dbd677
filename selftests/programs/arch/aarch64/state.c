// SPDX-License-Identifier: GPL-2.0
/*
 * Functions in assembly that take and return state outside any calling convention: every general
 * and vector register, and the flags. Each is checked under every setting of the flags.
 */
#include <string.h>

#include "../../counted.h"

#define FLAGS_SHIFT 28
#define UP_TO_29 "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29"

struct state {
	unsigned long vectors[64], registers[30], flags;
};

_Alignas(16) struct state before, after;

void call_subject(void (*subject)(void));
TRACED void state_straight(void);
TRACED void state_branching(void);
TRACED void state_jumping(void);

__asm__(".macro begin name\n"
	".p2align 4; .globl \\name; .type \\name, %function; \\name: .cfi_startproc\n"
	".endm\n"
	".macro end name\n"
	".cfi_endproc; .size \\name, . - \\name\n"
	".endm\n"
	".macro busy\n"
	"eor x16, x16, x17; eor x16, x16, x17\n"
	".endm\n"
	".macro move op, state\n"
	"adrp x30, \\state; add x30, x30, :lo12:\\state\n"
	".irp n, " UP_TO_29 "; \\op x\\n, [x30, #512 + \\n * 8]; .endr\n"
	".irp n, " UP_TO_29 ",30,31; \\op q\\n, [x30, #\\n * 16]; .endr\n"
	".endm\n"
	".macro kept op\n"
	".irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30; \\op x\\n, [sp, #\\n * 8]; .endr\n"
	".irp n, 8,9,10,11,12,13,14,15; \\op d\\n, [sp, #\\n * 8]; .endr\n"
	".endm\n"
	".text\n"
	"begin state_straight; busy; busy; ret; end state_straight\n"
	"begin state_branching; b.cs 1f; busy; busy; ret; 1: busy; ret; end state_branching\n"
	"begin state_jumping; busy; busy; b.eq state_straight; busy; b state_straight\n"
	"end state_jumping\n"
	"begin call_subject\n"
	"sub sp, sp, #256; kept str; str x0, [sp]\n"
	"adrp x0, before + 752; ldr x0, [x0, :lo12:before + 752]; msr nzcv, x0\n"
	"move ldr, before\n"
	"ldr x30, [sp]; blr x30\n"
	"move str, after\n"
	"mrs x0, nzcv; str x0, [x30, #752]\n"
	"kept ldr; add sp, sp, #256\n"
	"ret; end call_subject\n");

#define SAME(field) (!memcmp(before.field, after.field, sizeof(before.field)))

UNTRACED static int check(void (*function)(void))
{
	int calls = 0;

	for (unsigned long flags = 0; flags < 16; flags++, calls++) {
		for (size_t i = 0; i < sizeof(before); i++)
			((unsigned char *)&before)[i] = (unsigned char)(i * 7 + i / 256 + flags);
		before.flags = flags << FLAGS_SHIFT;
		call_subject(function);
		REQUIRE(SAME(registers));
		REQUIRE(SAME(vectors));
		REQUIRE(after.flags == before.flags);
	}
	return calls;
}

UNTRACED int main(void)
{
	const int jumps = check(state_jumping);

	printf("state_jumping=%d state_straight=%d state_branching=%d\n", jumps,
	       jumps + check(state_straight), check(state_branching));
	return 0;
}
