/* SPDX-License-Identifier: GPL-2.0 */
/* What is served, and what the pages have in common. */
#pragma once

#include "api/http/relay.h"
#include "api/http/visit.h"
#include "base/clock.h"
#include "export/ledger.h"

#define PAGES "/metrics and /debug/pprof/profile?seconds=N[&rule=NAME]"

struct site {
	sd_event *loop;
	struct control *control;
	struct relay *relay;
	struct visits *visits;
	uint64_t started_ns; /* CLOCK_REALTIME */
	uint32_t max_series;
	unsigned int scrapes, profiles; /* under way */
	struct ledger ledger;		/* only a task's render may touch it */
};

void serve_metrics(struct site *site, struct visit *visit);
void serve_profile(struct site *site, struct visit *visit);

struct selection {
	uint64_t ended_within_ns; /* besides those that are active */
	const char *name;	  /* NULL for all */
	enum snapshot_detail detail;
};

/* Append a snapshot of each selected session. On the control thread. */
int gather_snapshots(struct tracer *tracer, const struct selection *selection,
		     struct snapshots *snapshots, struct error *error);
