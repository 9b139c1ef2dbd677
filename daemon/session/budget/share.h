/* SPDX-License-Identifier: GPL-2.0 */
/* Budgets, and how the processes of a session and of the host share them. Any thread may call. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"

#define PPM 1000000
#define BUDGET_ENABLE_PPM 100000
#define BUDGET_RULE_PPM 10000
#define BUDGET_HOST_PPM 100000

/* Read a percentage, such as "5", "5%" or "1.5 %"; or "off", which gives 0. */
int budget_parse(const char *text, uint32_t *ppm, struct error *error);

/* Cap what all budgets together may spend, in millionths of the machine. 0 lifts the cap. */
void budget_cap_host(uint32_t ppm);

/* What one tracee says of itself. Rates are in cores. */
struct need {
	const void *session; /* whose budget it spends */
	double budget;	     /* as a fraction */
	double cpu;	     /* what the target uses */
	double demand;	     /* what its probes would cost with none stepped down */
};

/* One tracee's standing among the others. A zeroed one has none. */
struct claim {
	struct need need;
	double spending; /* what it would spend if there were no cap on the host */
	uint64_t made_ns;
	LIST_ENTRY(claim) link;
};

/* Renew @claim, and return the cores that it may spend, never 0. One that is not renewed lapses. */
double claim_renew(struct claim *claim, const struct need *need, uint64_t now);
void claim_withdraw(struct claim *claim);
