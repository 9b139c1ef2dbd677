// SPDX-License-Identifier: GPL-2.0
#include "session/budget/share.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/number.h"

#define PERCENT_MIN 0.1
#define PERCENT_MAX 100
#define LAPSE_NS (2 * NS_PER_S)
/* A tracee that has just started or woken has no CPU time to show. It gets a part of this much. */
#define LEAST_CPU 0.1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, claim) claims;
static uint32_t host_ppm = BUDGET_HOST_PPM;
static int cores;

int budget_parse(const char *text, uint32_t *ppm, struct error *error)
{
	double percent;
	const char *rest = number_read(text + strspn(text, " "), &percent);

	if (strcasecmp(text, "off") == 0) {
		*ppm = 0;
		return 0;
	}
	rest += strspn(rest, " \t");
	if ((*rest && strcmp(rest, "%") != 0) || percent < PERCENT_MIN * 0.999 ||
	    percent > PERCENT_MAX)
		return error_set(error, -EINVAL,
				 "write a percentage from 0.1 to 100, such as 1.5%, or off",
				 "'%s' is not a budget", text);
	*ppm = (uint32_t)lround(percent * PPM / 100);
	return 0;
}

void budget_cap_host(uint32_t ppm)
{
	pthread_mutex_lock(&lock);
	host_ppm = ppm;
	pthread_mutex_unlock(&lock);
}

static bool stands(const struct claim *claim, uint64_t now)
{
	return claim->made_ns + LAPSE_NS > now;
}

/* A session that uses less than a core has that core's budget, and its busy tracees split the rest.
 */
static double session_share(const struct claim *claim, uint64_t now)
{
	const struct claim *other;
	double cpu = 0, busy = 0;

	LIST_FOREACH(other, &claims, link) {
		if (other->need.session != claim->need.session || !stands(other, now))
			continue;
		cpu += other->need.cpu;
		busy += other == claim || other->need.demand > 0;
	}
	busy = MAX(busy, 1);
	return claim->need.budget *
	       fmax(claim->need.cpu + MAX(1 - cpu, 0) / busy, LEAST_CPU / busy);
}

/*
 * The level to which the host's cap fills up the claims: those below it get all that they would
 * spend, and the others get the level.
 */
static double host_level(uint64_t now)
{
	const double cap = (double)host_ppm / PPM * cores;
	double level = 0;

	for (;;) {
		const struct claim *claim;
		double rest = cap, above = 0;

		LIST_FOREACH(claim, &claims, link) {
			if (stands(claim, now) && claim->spending <= level)
				rest -= claim->spending;
			else if (stands(claim, now))
				above++;
		}
		if (above == 0)
			return level + MAX(rest, 0);
		if (rest / above <= level)
			return level;
		level = rest / above;
	}
}

double claim_renew(struct claim *claim, const struct need *need, uint64_t now)
{
	double allowance;

	pthread_mutex_lock(&lock);
	cores = cores ?: get_nprocs();
	if (!claim->made_ns)
		LIST_INSERT_HEAD(&claims, claim, link);
	claim->need = *need;
	claim->made_ns = now;
	allowance = session_share(claim, now);
	claim->spending = MIN(allowance, need->demand);
	if (host_ppm)
		allowance = fmin(allowance, host_level(now));
	pthread_mutex_unlock(&lock);
	return allowance;
}

void claim_withdraw(struct claim *claim)
{
	pthread_mutex_lock(&lock);
	if (claim->made_ns)
		LIST_REMOVE(claim, link);
	claim->made_ns = 0;
	pthread_mutex_unlock(&lock);
}
