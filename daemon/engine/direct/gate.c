// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/gate.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "engine/direct/ticks.h"
#include "engine/engine.h"
#include "thread_ops.h"

/* How long a thread waits for a daemon that has died or is stopped. */
#define PATIENCE_NS NS_PER_S

void gatekeeper_tend(struct gatekeeper *keeper, struct thread_ids *ids)
{
	const uint64_t knocks = __atomic_load_n(&keeper->gate->knocks, __ATOMIC_ACQUIRE);
	struct knock knock = { .pid = ids->process->pid };

	keeper->gate->wait_until = ticks_read() + ticks_from_ns(ticks_scale(), PATIENCE_NS);
	if (knocks == keeper->heard)
		return;
	keeper->heard = knocks;
	knock.tid = thread_ids_find(ids, (pid_t)keeper->gate->tid);
	if (knock.tid <= 0)
		knock.tid = knock.pid;
	if (send(keeper->socket, &knock, sizeof(knock), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		__atomic_store_n(&keeper->gate->admitted, knocks, __ATOMIC_RELEASE);
}

bool gatekeeper_admit(struct gatekeeper *keeper)
{
	__atomic_store_n(&keeper->gate->admitted, keeper->heard, __ATOMIC_RELEASE);
	return !__atomic_exchange_n(&keeper->gate->gave_up, 0, __ATOMIC_RELAXED);
}
