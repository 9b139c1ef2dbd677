// SPDX-License-Identifier: GPL-2.0
/*
 * interrupts backtrace|siglongjmp|throw|cancel N: a loop of step() is interrupted N times by a
 * signal whose handler does that. Under a tracer, most signals land in the tracer's code.
 */
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "counted.h"

static const int DELAY_US = 100;
static const int FRAMES_MAX = 32;

static const char *reaction;
static sigjmp_buf landing;
static volatile sig_atomic_t spinning, handled;

TRACED long step(long value)
{
	COUNT();
	return value * 5 + 1;
}

UNTRACED static void arm()
{
	const itimerval once = { { 0, 0 }, { 0, DELAY_US } };

	setitimer(ITIMER_REAL, &once, nullptr);
}

UNTRACED static void take_backtrace()
{
	void *frames[FRAMES_MAX];

	REQUIRE(backtrace(frames, FRAMES_MAX) > 0);
}

UNTRACED static void on_alarm(int)
{
	if (!spinning) {
		arm();
		return;
	}
	handled = 1;
	if (!strcmp(reaction, "siglongjmp"))
		siglongjmp(landing, 1);
	if (!strcmp(reaction, "throw"))
		throw 1;
	take_backtrace();
}

UNTRACED static void spin()
{
	for (long i = 0; !handled; i++) {
		REQUIRE(step(i) == i * 5 + 1);
		spinning = 1;
	}
}

/* Through a pointer, so that the compiler must expect an exception. */
static void (*volatile spin_pointer)() = spin;

UNTRACED static void interrupt_once()
{
	if (sigsetjmp(landing, 0))
		return;
	try {
		arm();
		spin_pointer();
	} catch (int thrown) {
		REQUIRE(thrown == 1);
	}
}

UNTRACED static void *spin_until_cancelled(void *)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr); /* NOLINT: the case at hand */
	spin_pointer();
	return nullptr;
}

UNTRACED static void cancel_once()
{
	pthread_t thread;
	void *result;

	REQUIRE(!pthread_create(&thread, nullptr, spin_until_cancelled, nullptr));
	while (!spinning)
		usleep(DELAY_US);
	REQUIRE(!pthread_cancel(thread) && !pthread_join(thread, &result));
	REQUIRE(result == PTHREAD_CANCELED);
}

UNTRACED int main(int argc, char **argv)
{
	struct sigaction action = {};

	REQUIRE(argc == 3);
	reaction = argv[1];
	action.sa_handler = on_alarm;
	action.sa_flags = SA_NODEFER;
	REQUIRE(!sigaction(SIGALRM, &action, nullptr));
	/* The first one loads the unwinder, which a handler must not do. */
	take_backtrace();
	for (long left = number(argv[2]); left; left--) {
		spinning = handled = 0;
		if (!strcmp(reaction, "cancel"))
			cancel_once();
		else
			interrupt_once();
	}
	print_counts();
	return 0;
}
