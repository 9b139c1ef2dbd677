/* SPDX-License-Identifier: GPL-2.0 */
/* Records leave through a tracepoint, since a module cannot write to a perf ring itself. */
#ifndef XTRACE_EVENT_H
#define XTRACE_EVENT_H

#include "trace.h"

u32 xt_event_tracepoint_id(void);

#endif
