// SPDX-License-Identifier: GPL-2.0
#include <xtrace/record.h>

#include "probe.h"

#define CREATE_TRACE_POINTS
#include "event.h"

#define ASSERT_FIELD(field)                                                 \
	static_assert(offsetof(struct trace_event_raw_xtrace_hit, field) == \
		      offsetof(struct xtrace_record, field))

ASSERT_FIELD(sp);
ASSERT_FIELD(client);
ASSERT_FIELD(set);
ASSERT_FIELD(number);
ASSERT_FIELD(code);
ASSERT_FIELD(flags);
ASSERT_FIELD(exec_id);

/* Told over netlink, so that a client needs no tracefs. */
u32 xt_event_tracepoint_id(void)
{
	return event_xtrace_hit.event.type;
}
