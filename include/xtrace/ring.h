/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * What the descriptor from XTRACE_CMD_RINGS maps, whole and shared: struct xtrace_ring[CPUS], and
 * then struct xtrace_ring_event[CPUS][SLOTS]. Positions count events and never wrap; an event lies
 * in the slot of its position modulo SLOTS. Nothing that the reader writes can harm the kernel.
 */
#ifndef _UAPI_XTRACE_RING_H
#define _UAPI_XTRACE_RING_H

#include <linux/types.h>

/* The events of one ring, of one client's rings, and of all rings in the module, in bytes. */
#define XTRACE_MAX_RING_BYTES (4 << 20)
#define XTRACE_MAX_CLIENT_RING_BYTES (128 << 20)
#define XTRACE_MAX_MODULE_RING_BYTES (512 << 20)
#define XTRACE_MAX_RING_CLIENTS 16

/*
 * A ring that fills up stops, and drops every event until the reader has copied @stops to
 * @restarts. So a gap always lies at a ring's end.
 */
struct xtrace_ring {
	/* The kernel's. */
	__u64 head; /* stored with release semantics */
	__u64 stops;
	__u64 dropped; /* events, in all */
	__u64 kernel_padding[13];

	/* The reader's, to be stored with release semantics. */
	__u64 tail;
	__u64 restarts;
	__u64 reader_padding[14];
};

/* A word holds, from the top: the low bits of the stack pointer, a probe's number and a code. */
#define XTRACE_WORD_NUMBER_SHIFT 6
#define XTRACE_WORD_SP_SHIFT 24

/*
 * A thread is a series of calls that nest on one stack. For a task it holds, from the bottom: the
 * thread id, the process id, and a few bits that tell its stack from others. An interrupt or an
 * idle task has XTRACE_THREAD_CPU, the CPU's number in place of a thread id, and process id 0.
 */
#define XTRACE_THREAD_PID_SHIFT 32
#define XTRACE_THREAD_STACK_SHIFT 54
#define XTRACE_THREAD_STACK_BITS 9
#define XTRACE_THREAD_CPU (1ULL << 63)

struct xtrace_ring_event {
	__u64 time_ns; /* CLOCK_MONOTONIC */
	__u64 word;
	__u64 thread;
	__u32 set;
	__u32 flags; /* as in struct xtrace_record */
};

#endif
