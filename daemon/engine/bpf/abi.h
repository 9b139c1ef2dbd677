/* SPDX-License-Identifier: GPL-2.0 */
/* What the daemon and its BPF program share. Index 0 of each table stands for none. */
#pragma once

#include <linux/perf_event.h>
#include <linux/types.h>

#define TRAP_CLIENTS 4096
#define TRAP_COUNTERS (1U << 18)
#define TRAP_ACTIONS (1U << 18)
/* The most sites at one address. */
#define TRAP_CHAIN_MAX 4

/* One attachment. */
struct trap_client {
	__u64 pid_ns_device, pid_ns_inode;
	__u64 refused;	 /* records that no ring took */
	__u32 pid;	 /* in that namespace */
	__u32 root_pid;	 /* in the initial one, which is cheaper to check; the program sets it */
	__u64 mm;	 /* the address space in which its uprobe events run; the program sets it */
	__u64 file_wide; /* not 0: it covers every process but that one */
};

enum trap_mode {
	TRAP_COUNTING = 1 << 0,
	TRAP_TIMING_SITES = 1 << 1,
	TRAP_TIMING_RETURN = 1 << 2,
};

/* One probe. A store to @mode switches all its sites at once. */
struct trap_counter {
	__u64 calls;
	__u32 number;
	__u16 client;
	__u8 mode;     /* enum trap_mode */
	__u8 captures; /* CAPTURE_BIT()s */
};

enum trap_action_flag {
	TRAP_FROM_FP = 1 << 3,
	TRAP_AT_RETURN = 1 << 4,
	TRAP_ANY_ADDRESS = 1 << 5, /* it is file-wide, so @ip means nothing */
};

/* One site. */
struct trap_action {
	__u32 counter;
	__u32 next;	 /* another site of the same probe at this address */
	__u32 successor; /* the batch that is taking this address over */
	__u32 oldest;	 /* earlier batches have been taken over, and may still be closing */
	__u16 condition;
	__u16 unused;
	__u32 ip; /* the low half: a file can be mapped twice */
	__s32 sp_offset;
	__u8 code;
	__u8 spare;
	__u8 flags; /* enum trap_action_flag, and the modes in which it sends an event */
	__s8 step;  /* what it adds to the calls */
};

/* Finds the action where a trap comes without one of its own. */
struct trap_place {
	__u64 ip; /* or the offset in the file, if the batch is file-wide */
	__u64 batch;
};

/* Offsets in the kernel's structures, from its BTF. All 0 without that. */
struct trap_layout {
	__u32 task_utask;
	__u32 utask_depth;
	__u32 utask_vaddr;
	__u32 dispatch_address;
	__u32 dispatch_uprobe;
	__u32 uprobe_offset;
	__u32 task_mm;
	__u32 task_exec_id;
};

/* Above a client's id, a record has the thread's exec id, then a flag. */
#define TRAP_EXEC_SHIFT 16
#define TRAP_EXEC_MASK 0x7fffU
/* The call is too deep to get a return probe. */
#define TRAP_TOO_DEEP (1U << 31)

/* With perf's own four bytes before it, this needs no padding. */
struct trap_record {
	__u64 word;
	__u32 client;
	__u64 thread; /* in the initial pid namespace; left off for a daemon in another */
} __attribute__((packed, aligned(4)));

#define TRAP_LANES_MAX 64
#define TRAP_LANE_WORDS (1U << 15)

/* A CPU's ring in perf's format, which the program fills without perf's help. */
struct trap_lane {
	struct perf_event_mmap_page page;
	__u64 busy; /* a writer can be preempted by another */
	__u64 words[TRAP_LANE_WORDS];
};
