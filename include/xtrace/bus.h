/* SPDX-License-Identifier: GPL-2.0 */
/* The names and layouts of the daemon's D-Bus interface. Documentation/api.rst describes it. */
#pragma once

#include <stdint.h>

#define XTRACE_BUS_NAME "org.xtrace.Tracer1"
#define XTRACE_BUS_PATH "/org/xtrace/Tracer1"
#define XTRACE_BUS_INTERFACE "org.xtrace.Tracer1"

/* Goes to the caller of a method that takes long, with the present step as text. */
#define XTRACE_SIGNAL_PROGRESS "Progress"

#define XTRACE_RUN_DIRECTORY "/run/xtraced"
#define XTRACE_SOCKET_PATH XTRACE_RUN_DIRECTORY "/socket"
#define XTRACE_SOCKET_VARIABLE "XTRACE_SOCKET"

/* "xtraced --private" serves the connected socket that it finds at this descriptor. */
#define XTRACE_PRIVATE_FD 3

/* The message of each of these errors is two lines: the cause, then the remedy. */
#define XTRACE_ERROR_PREFIX XTRACE_BUS_INTERFACE ".Error."
#define XTRACE_ERROR_INVALID XTRACE_ERROR_PREFIX "Invalid"
#define XTRACE_ERROR_NOT_FOUND XTRACE_ERROR_PREFIX "NotFound"
#define XTRACE_ERROR_DENIED XTRACE_ERROR_PREFIX "Denied"
#define XTRACE_ERROR_BUSY XTRACE_ERROR_PREFIX "Busy"
#define XTRACE_ERROR_UNSUPPORTED XTRACE_ERROR_PREFIX "Unsupported"
#define XTRACE_ERROR_LIMIT XTRACE_ERROR_PREFIX "Limit"
#define XTRACE_ERROR_FAILED XTRACE_ERROR_PREFIX "Failed"

/* The actions that polkit is asked about. */
#define XTRACE_ACTION_READ "org.xtrace.tracer1.read"
#define XTRACE_ACTION_TRACE "org.xtrace.tracer1.trace"
#define XTRACE_ACTION_CAPTURE "org.xtrace.tracer1.capture"

/* The journal's MESSAGE_ID for a call that was let through, and for one that was refused. */
#define XTRACE_MESSAGE_AUDIT "6c1f0b7e52d84a3c9e47a1d05b38f2c6"
#define XTRACE_MESSAGE_REFUSED "d94a27c3810e4f65b2c8537fe6a09d14"

/* The most items in a list of a request, and the most bytes in one of its strings. */
#define XTRACE_MAX_ITEMS 4096
#define XTRACE_MAX_STRING 16384

#define XTRACE_FORMAT_FOLDED "folded"
#define XTRACE_FORMAT_FOLDED_CALLS "folded-calls"
#define XTRACE_FORMAT_SVG "svg"
#define XTRACE_FORMAT_SVG_CALLS "svg-calls"
#define XTRACE_FORMAT_PPROF "pprof"
#define XTRACE_FORMAT_STATUS "status"
#define XTRACE_FORMAT_REPORT "report"
#define XTRACE_FORMAT_BY_PID "by-pid"
#define XTRACE_FORMAT_BY_OBJECT "by-object"
#define XTRACE_FORMAT_HISTOGRAM "histogram"
#define XTRACE_FORMAT_SLOW "slow"
#define XTRACE_FORMAT_PERFETTO "perfetto"
#define XTRACE_FORMAT_TREE "tree"
#define XTRACE_FORMAT_TREE_ROWS "tree-rows"
#define XTRACE_FORMAT_RECORDING "recording"

#define XTRACE_SORT_KEYS "total", "self", "calls", "p50", "p99", "max", "name"

#define XTRACE_ROW_NONE UINT32_MAX

enum xtrace_row_flag {
	XTRACE_ROW_ESTIMATED = 1 << 0, /* its parent is a guess */
	XTRACE_ROW_RECURSIVE = 1 << 1, /* deeper calls of the function are folded into it */
};

/*
 * A calling context. "tree-rows" is the text of "report", NUL bytes (at least one) up to a multiple
 * of this structure's alignment, and then the rows, depth first and in the host's byte order.
 */
struct xtrace_row {
	uint64_t calls;
	uint64_t total_ns;
	uint64_t self_ns;
	uint32_t parent;   /* an earlier row, or XTRACE_ROW_NONE for a root */
	uint32_t function; /* an index into "functions", or XTRACE_ROW_NONE past the tree's cap */
	uint32_t depth;
	uint32_t flags; /* enum xtrace_row_flag */
	uint32_t site;	/* the offset in the parent's function that its calls return to, or 0 */
	uint32_t reserved;
};
