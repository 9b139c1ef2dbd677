/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The raw data of the tracepoint xtrace:xtrace_hit. Thread and time come from perf itself. */
#ifndef _UAPI_XTRACE_RECORD_H
#define _UAPI_XTRACE_RECORD_H

#include <linux/types.h>

/* The perf filter that keeps other clients' records out of a ring. */
#define XTRACE_RECORD_FILTER "client == %u"

/* No event: a call goes untimed here, because the kernel has no room for its return probe. */
#define XTRACE_RECORD_LOST (1 << 0)

struct xtrace_record {
	__u64 header; /* the kernel's, common to all tracepoints */
	__u64 sp;     /* the stack pointer at the function's entry */
	__u32 client;
	__u32 set;
	__u32 number;
	__u8 code;
	__u8 flags;
	__u16 exec_id; /* changes when the thread calls exec */
};

#endif
