// SPDX-License-Identifier: GPL-2.0
/*
 * Calls that overlap without nesting. Two fibers yield in mid-call, one on a stack far below the
 * scheduler's and one just above it; and a handler runs on a signal stack above the call that it
 * interrupts.
 */
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "bounds.h"

#define ROUNDS 12
#define LONG_YIELDS 3
#define STACK_SIZE 65536
#define TURN_US 500

static ucontext_t scheduler, low, high;
static BOUNDS(short_task);
static BOUNDS(long_task);
static BOUNDS(interrupted);
static BOUNDS(on_signal);

TRACED void short_task(void)
{
	COUNT();
	INSIDE(short_task, REQUIRE(!swapcontext(&low, &scheduler)));
}

TRACED void long_task(void)
{
	COUNT();
	INSIDE(long_task,
	       for (int i = 0; i < LONG_YIELDS; i++) REQUIRE(!swapcontext(&high, &scheduler)));
}

TRACED void on_signal(int signal)
{
	COUNT();
	INSIDE(on_signal, REQUIRE(signal == SIGUSR1 && !usleep(TURN_US)));
}

TRACED void interrupted(void)
{
	COUNT();
	INSIDE(interrupted, AROUND(on_signal, raise(SIGUSR1)); usleep(TURN_US));
}

UNTRACED static void run_low(void)
{
	for (int i = 0; i < ROUNDS; i++)
		AROUND(short_task, short_task());
}

UNTRACED static void run_high(void)
{
	for (int i = 0; i < ROUNDS / LONG_YIELDS; i++)
		AROUND(long_task, long_task());
}

UNTRACED static void prepare(ucontext_t *fiber, void (*body)(void), char *stack)
{
	REQUIRE(!getcontext(fiber));
	fiber->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
	fiber->uc_link = &scheduler;
	makecontext(fiber, body, 0);
}

TRACED void take_turns(void)
{
	COUNT();
	REQUIRE(!swapcontext(&scheduler, &low));
	AROUND(interrupted, interrupted());
	REQUIRE(!swapcontext(&scheduler, &high));
}

UNTRACED int main(void)
{
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	char high_stack[STACK_SIZE], signal_stack[STACK_SIZE];
	const stack_t alternate = { .ss_sp = signal_stack, .ss_size = STACK_SIZE };
	static char low_stack[STACK_SIZE];

	REQUIRE(!sigaltstack(&alternate, NULL) && !sigaction(SIGUSR1, &action, NULL));
	prepare(&low, run_low, low_stack);
	prepare(&high, run_high, high_stack);
	for (int i = 0; i <= ROUNDS; i++)
		take_turns();
	print_bounds(&short_task_bounds);
	print_bounds(&long_task_bounds);
	print_bounds(&interrupted_bounds);
	print_bounds(&on_signal_bounds);
	print_counts();
	return 0;
}
