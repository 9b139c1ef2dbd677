/* SPDX-License-Identifier: GPL-2.0 */
/* Multi-uprobe links, through the system call because libbpf 1.1 predates them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* BPF_TRACE_UPROBE_MULTI, which older kernel headers lack. */
#define MULTI_ATTACH_TYPE 48

/* Many uprobes in one file. */
struct uprobes {
	int file;
	const uint64_t *offsets;
	uint32_t count;
	bool at_return;
};

/* Whether the kernel has such links, with a process filter that lets every thread through. */
bool multi_is_supported(void);

/* Returns the link. A @pid of 0 puts the breakpoints into every process that maps the file. */
int multi_attach(int program, const struct uprobes *uprobes, const uint64_t *cookies, pid_t pid);

/* Wait until every trap that is being handled, in any process, has run all its handlers. */
int multi_wait_for_traps(int program);
