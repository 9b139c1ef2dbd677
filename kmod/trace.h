/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoint. Its fields are those of struct xtrace_record. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM xtrace

#if !defined(XTRACE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define XTRACE_TRACE_H

#include <linux/sched.h>
#include <linux/tracepoint.h>

#include "probe.h"

/* clang-format off */
TRACE_EVENT(xtrace_hit,
	TP_PROTO(const struct xt_probe *probe, u64 sp, u8 code, u8 flags),
	TP_ARGS(probe, sp, code, flags),
	TP_STRUCT__entry(
		__field(u64, sp)
		__field(u32, client)
		__field(u32, set)
		__field(u32, number)
		__field(u8, code)
		__field(u8, flags)
		__field(u16, exec_id)
	),
	TP_fast_assign(
		__entry->sp = sp;
		__entry->client = probe->client_id;
		__entry->set = probe->set_id;
		__entry->number = probe->number;
		__entry->code = code;
		__entry->flags = flags;
		__entry->exec_id = current->self_exec_id;
	),
	TP_printk("client=%u set=%u number=%u code=%u flags=%#x sp=%#llx", __entry->client,
		  __entry->set, __entry->number, __entry->code, __entry->flags, __entry->sp)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
