// SPDX-License-Identifier: GPL-2.0
/* Prints return addresses and a backtrace, each as an offset in its object. */
#include <dlfcn.h>
#include <execinfo.h>

#include "counted.h"

#define FRAMES_MAX 32

UNTRACED static void print_address(void *address)
{
	Dl_info info;

	REQUIRE(dladdr(address, &info));
	printf("%s+%#tx\n", info.dli_fname, (char *)address - (char *)info.dli_fbase);
}

TRACED void look_up(void)
{
	void *frames[FRAMES_MAX];
	int count;

	COUNT();
	print_address(__builtin_return_address(0));
	count = backtrace(frames, FRAMES_MAX);
	for (int i = 0; i < count; i++)
		print_address(frames[i]);
}

/* Its call comes so early that a patch of the entry displaces it. */
TRACED void calls_at_once(void)
{
	look_up();
	COUNT();
}

static void (*volatile pointer)(void) = calls_at_once;

TRACED void calls_through(void (*function)(void))
{
	function();
	COUNT();
}

TRACED void jumps_on(void (*function)(void))
{
	COUNT();
	TAIL return calls_through(function);
}

UNTRACED int main(void)
{
	jumps_on(pointer);
	print_counts();
	return 0;
}
