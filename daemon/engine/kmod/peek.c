// SPDX-License-Identifier: GPL-2.0
#include "engine/kmod/peek.h"

#include "engine/kmod/link.h"
#include "process/memory.h"

static int open_peek(const struct process *process)
{
	CLEANUP(kmod_link_free) struct kmod_link *link = NULL;
	struct error ignored;
	int memory = -1, r = kmod_link_new(&link, &ignored);
	uint32_t hold = 0;

	if (r < 0)
		return r;
	r = kmod_link_hold(link, process->pidfd, &hold, &memory);
	if (r < 0)
		return r;
	/* Closing the socket may let go only later, and an engine is about to ask. */
	mnl_attr_put_u32(kmod_link_begin(link, XTRACE_CMD_RELEASE), XTRACE_A_HOLD, hold);
	kmod_link_call(link);
	return memory;
}

void kmod_peek_if_closed(struct process *process)
{
	CLEANUP(close) int memory = memory_open_reader(process);
	const int peek = memory == -EACCES || memory == -EPERM ? open_peek(process) : -1;

	if (peek >= 0)
		process->peek = peek;
}
