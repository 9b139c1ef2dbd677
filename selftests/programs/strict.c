// SPDX-License-Identifier: GPL-2.0
/* strict: enters strict seccomp, which also forbids the clock, and then calls step() ten times. */
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counted.h"

TRACED void step(void)
{
	COUNT();
}

UNTRACED int main(void)
{
	REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	for (int i = 0; i < 10; i++)
		step();
	syscall(SYS_exit, 0);
}
