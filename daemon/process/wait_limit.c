// SPDX-License-Identifier: GPL-2.0
#include "process/wait_limit.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "base/macro.h"
#include "process/restart.h"

#define LONGEST_WAIT_S UINT32_MAX

static const struct timed_wait {
	long number;
	unsigned int argument;
	bool in_ms; /* otherwise it points to a timespec */
	long expired;
} timed_waits[] = {
	{ SYSCALL_EPOLL_WAIT, 3, true, 0 },	    { SYS_epoll_pwait, 3, true, 0 },
	{ SYS_epoll_pwait2, 3, false, 0 },	    { SYS_io_getevents, 4, false, 0 },
	{ SYS_rt_sigtimedwait, 2, false, -EAGAIN }, { SYS_semtimedop, 3, false, -EAGAIN },
};

/* 0 if it waits for ever. */
static uint64_t timeout_ns(pid_t tid, const struct timed_wait *wait, uint64_t argument)
{
	uint64_t seconds, ns;

	if (wait->in_ms)
		return (uint64_t)MAX((int32_t)argument, 0) * NS_PER_MS;
	if (!argument)
		return 0;
	seconds = (uint64_t)ptrace(PTRACE_PEEKDATA, tid, argument, NULL);
	ns = (uint64_t)ptrace(PTRACE_PEEKDATA, tid, argument + sizeof(seconds), NULL);
	return seconds <= LONGEST_WAIT_S && ns < NS_PER_S ? seconds * NS_PER_S + ns : 0;
}

void wait_limit_undo_interruption(pid_t tid, const struct blocked_call *call, uint64_t *deadline_ns)
{
	struct registers registers;

	if (!restart_find_interrupted(tid, call, &registers))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(timed_waits); i++) {
		const struct timed_wait *wait = &timed_waits[i];
		uint64_t limit;

		if (wait->number != registers_syscall(&registers))
			continue;
		if (*deadline_ns && now_ns() >= *deadline_ns) {
			*deadline_ns = 0;
			registers_set_result(&registers, wait->expired);
			registers_set(tid, &registers);
			return;
		}
		limit = timeout_ns(tid, wait, registers_argument(&registers, wait->argument));
		if (limit && !*deadline_ns)
			*deadline_ns = now_ns() + limit;
	}
	restart_call(tid, &registers);
}

void wait_limit_check(long result, uint64_t *deadline_ns)
{
	if (result != -EINTR)
		*deadline_ns = 0;
}
