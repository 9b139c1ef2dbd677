// SPDX-License-Identifier: GPL-2.0
/*
 * Functions in assembly that take and return state outside any calling convention: every general
 * register, the flags and the red zone. Each is checked under every setting of the arithmetic
 * flags.
 */
#include <string.h>

#include "../../counted.h"

#define ARITHMETIC_FLAGS 0x8d5UL
#define REGISTERS "rax,rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15"
#define VECTORS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"

struct state {
	unsigned long registers[15], vectors[32], red_zone[16], flags;
};

struct state before, after;
void (*subject)(void);

void call_subject(void);
TRACED void state_straight(void);
TRACED void state_branching(void);
TRACED void state_jumping(void);

/* The red zone is that of the subject: the 128 bytes below its return address. */
__asm__(".macro begin name\n"
	".p2align 4; .globl \\name; .type \\name, @function; \\name: .cfi_startproc\n"
	".endm\n"
	".macro end name\n"
	".cfi_endproc; .size \\name, . - \\name\n"
	".endm\n"
	".macro busy\n"
	"xchg %rax, %r11; xchg %r11, %rax\n"
	".endm\n"
	".text\n"
	"begin state_straight; busy; busy; ret; end state_straight\n"
	"begin state_branching; jc 1f; busy; busy; ret; 1: busy; ret; end state_branching\n"
	"begin state_jumping; busy; busy; jz state_straight; busy; jmp state_straight\n"
	"end state_jumping\n"
	"begin call_subject\n"
	".irp r, rbx,rbp,r12,r13,r14,r15; push %\\r; .endr\n"
	"pushq before+63*8(%rip); popfq\n"
	".irp n, " VECTORS "\n"
	"mov before+(47+\\n)*8(%rip), %rax; mov %rax, \\n*8-136(%rsp)\n"
	"movups before+(15+2*\\n)*8(%rip), %xmm\\n\n"
	".endr\n"
	".set at, 0; .irp r, " REGISTERS "; mov before+at(%rip), %\\r; .set at, at+8; .endr\n"
	"call *subject(%rip)\n"
	".set at, 0; .irp r, " REGISTERS "; mov %\\r, after+at(%rip); .set at, at+8; .endr\n"
	".irp n, " VECTORS "\n"
	"mov \\n*8-136(%rsp), %rax; mov %rax, after+(47+\\n)*8(%rip)\n"
	"movups %xmm\\n, after+(15+2*\\n)*8(%rip)\n"
	".endr\n"
	"pushfq; popq after+63*8(%rip)\n"
	".irp r, r15,r14,r13,r12,rbp,rbx; pop %\\r; .endr\n"
	"ret; end call_subject\n");

#define SAME(field) (!memcmp(before.field, after.field, sizeof(before.field)))

UNTRACED static int check(void (*function)(void))
{
	unsigned long flags = 0;
	int calls = 0;

	subject = function;
	do {
		for (size_t i = 0; i < sizeof(before); i++)
			((unsigned char *)&before)[i] = (unsigned char)(i * 7 + i / 256 + flags);
		before.flags = flags;
		call_subject();
		calls++;
		REQUIRE(SAME(registers));
		REQUIRE(SAME(vectors));
		REQUIRE(SAME(red_zone));
		REQUIRE((after.flags & ARITHMETIC_FLAGS) == flags);
		flags = (flags - ARITHMETIC_FLAGS) & ARITHMETIC_FLAGS;
	} while (flags);
	return calls;
}

UNTRACED int main(void)
{
	const int jumps = check(state_jumping);

	printf("state_jumping=%d state_straight=%d state_branching=%d\n", jumps,
	       jumps + check(state_straight), check(state_branching));
	return 0;
}
