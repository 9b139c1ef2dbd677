// SPDX-License-Identifier: GPL-2.0
/* What every processor's stubs make of a plan. */
#include "arch/stub.h"

uint32_t stub_data_request(const struct stub_hit *hit, uint32_t code)
{
	return HIT_EVENT | hit->request % HIT_COUNT >> RUNTIME_CODE_BITS << RUNTIME_CODE_BITS |
	       code;
}

bool stub_plan_muted(const struct stub_plan *plan, struct stub_plan *muted)
{
	bool sends = false;

	*muted = *plan;
	muted->n_hits = 0;
	for (const struct stub_hit *hit = plan->hits; hit < plan->hits + plan->n_hits; hit++) {
		sends |= !!(hit->request & HIT_EVENT);
		if (hit->request & (HIT_COUNT | HIT_UNCOUNT))
			muted->hits[muted->n_hits++] =
				(struct stub_hit){ .site = hit->site,
						   .request = hit->request & ~(uint32_t)HIT_EVENT };
	}
	return sends && muted->n_hits;
}
