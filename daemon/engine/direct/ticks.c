// SPDX-License-Identifier: GPL-2.0
#include "engine/direct/ticks.h"

#include "arch/counter.h"
#include "base/clock.h"
#include "thread_ops.h"

/* A moment is known to about 50 ns, so this first span gives the rate to 25 parts in a million. */
#define FIRST_SPAN_NS (2 * NS_PER_MS)
#define LONGEST_SPAN_NS (10 * NS_PER_S)
#define SAMPLE_TRIES 8
/* A larger difference is a jump of the counter, as after a suspend, and no drift. */
#define STEP_NS (10 * NS_PER_MS)

struct moment {
	uint64_t ticks, ns;
};

static struct moment previous;
static struct tick_scale scale;
static uint64_t span_ns = FIRST_SPAN_NS;

static struct moment sample(void)
{
	uint64_t narrowest = UINT64_MAX;
	struct moment best = {};

	for (int i = 0; i < SAMPLE_TRIES; i++) {
		const uint64_t before = ticks_read(), ns = now_ns(), width = ticks_read() - before;

		if (width <= narrowest) {
			narrowest = width;
			best = (struct moment){ before + width / 2, ns };
		}
	}
	return best;
}

void ticks_prepare(void)
{
	const uint64_t hertz = counter_frequency();

	if (previous.ns)
		return;
	previous = sample();
	/* A stated rate serves at once. Measuring then follows the clock's slewing, as ever. */
	if (hertz >= TICKS_SLOWEST_HZ)
		scale = (struct tick_scale){ previous.ticks, previous.ns,
					     (int64_t)(((unsigned __int128)NS_PER_S << 56) /
						       hertz) };
}

const struct tick_scale *ticks_scale(void)
{
	struct moment now;
	uint64_t shown;
	int64_t rate;

	ticks_prepare();
	while (now_ns() - previous.ns < span_ns) {
		if (scale.rate)
			return &scale;
		sleep_ns(span_ns / 4);
	}
	now = sample();
	rate = (int64_t)(((unsigned __int128)(now.ns - previous.ns) << 56) /
			 ((now.ticks - previous.ticks) ?: 1));
	shown = ticks_to_ns(&scale, now.ticks);
	if (scale.rate && shown - now.ns + STEP_NS < 2 * STEP_NS) {
		scale = (struct tick_scale){ now.ticks, shown, rate };
		span_ns = span_ns * 4 < LONGEST_SPAN_NS ? span_ns * 4 : LONGEST_SPAN_NS;
	} else {
		scale = (struct tick_scale){ now.ticks, now.ns, scale.rate ?: rate };
		span_ns = FIRST_SPAN_NS;
	}
	previous = now;
	return &scale;
}
