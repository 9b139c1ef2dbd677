// SPDX-License-Identifier: GPL-2.0
#include "session/budget/meter.h"

#include "base/clock.h"
#include "engine/reader.h"
#include "session/tracee.h"

/* A target can write to its counters, and no thread makes more calls between two readings. */
#define CALLS_PER_READING_MAX (INT64_C(1) << 40)

int meter_reserve(struct meter *meter, size_t count)
{
	struct probe **probes;
	uint64_t *calls;

	if (count <= meter->capacity)
		return 0;
	probes = reallocarray(meter->probes, count, sizeof(struct probe *));
	meter->probes = probes ?: meter->probes;
	calls = reallocarray(meter->calls, count, sizeof(*calls));
	meter->calls = calls ?: meter->calls;
	if (!probes || !calls)
		return -ENOMEM;
	meter->capacity = count;
	return 0;
}

void meter_clear(struct meter *meter)
{
	free(meter->probes);
	free(meter->calls);
}

static bool peek(const struct meter *meter, struct gauge *const *gauges, size_t count)
{
	struct attachment *attachment = meter->tracee->attachment;

	for (size_t i = 0; i < count; i++)
		meter->probes[i] = gauges[i]->probe;
	return count &&
	       attachment->engine->peek(attachment, meter->probes, count, meter->calls) == 0;
}

void meter_start(struct meter *meter, struct gauge *const *gauges, size_t count)
{
	const bool read = peek(meter, gauges, count);

	for (size_t i = 0; read && i < count; i++)
		gauges[i]->calls = meter->calls[i];
}

void meter_read(struct meter *meter, struct gauge *const *gauges, size_t count)
{
	const bool read = peek(meter, gauges, count);

	for (size_t i = 0; i < count; i++) {
		struct gauge *gauge = gauges[i];
		const int64_t made = read ? (int64_t)(meter->calls[i] - gauge->calls) : 0;
		double cost;

		if (read)
			gauge->calls = meter->calls[i];
		meter->calls[i] = made > 0 && made < CALLS_PER_READING_MAX ? (uint64_t)made : 0;
		if (!meter->calls[i])
			continue;
		gauge->fresh += meter->calls[i];
		meter->reference_calls += gauge->is_reference ? meter->calls[i] : 0;
		cost = (double)made * gauge_price(gauge, gauge->probe->throttle, meter->reading_ns);
		*(gauge->in_window ? &meter->windows_ns : &meter->steady_ns) += cost;
	}
}

static bool is_heard(const struct probe *probe)
{
	return probe->throttle == THROTTLE_NONE && probe->wanted_throttle == THROTTLE_NONE;
}

static void mute_probes(const struct meter *meter, size_t count)
{
	const struct listener *listener;

	reader_lock();
	LIST_FOREACH(listener, &meter->tracee->listeners, link)
		for (size_t i = 0; listener->feed && i < count; i++)
			feed_mute(listener->feed, meter->probes[i]->number,
				  !is_heard(meter->probes[i]));
	reader_unlock();
}

void meter_mute(const struct meter *meter, struct gauge *const *gauges, size_t count)
{
	for (size_t i = 0; i < count; i++)
		meter->probes[i] = gauges[i]->probe;
	mute_probes(meter, count);
}

/*
 * While a probe's sites change, one call's entry could meet another's exit. So the feeds stop
 * hearing it before its first site goes, and start only when all that came before its last has been
 * read.
 */
static void switch_hearing(const struct meter *meter, size_t count)
{
	struct attachment *attachment = meter->tracee->attachment;

	attachment->engine->flush(attachment);
	mute_probes(meter, count);
}

void meter_throttle(struct meter *meter, struct gauge *const *gauges, size_t count,
		    enum throttle opened)
{
	struct attachment *attachment = meter->tracee->attachment;
	bool silences = false, voices = false;
	size_t changing = 0;
	uint64_t now;

	for (size_t i = 0; i < count; i++) {
		struct probe *probe = gauges[i]->probe;

		probe->wanted_throttle = gauges[i]->in_window ? opened : gauge_rest(gauges[i]);
		if (probe->wanted_throttle == THROTTLE_COUNT && !gauge_is_timed(gauges[i]))
			probe->wanted_throttle = THROTTLE_NONE;
		if (probe->wanted_throttle == probe->throttle || probe->level == PROBE_OFF)
			continue;
		meter->probes[changing++] = probe;
		silences |= gauge_is_timed(gauges[i]) && probe->throttle == THROTTLE_NONE;
		voices |= gauge_is_timed(gauges[i]) && probe->wanted_throttle == THROTTLE_NONE;
	}
	if (silences)
		switch_hearing(meter, changing);
	if (changing)
		attachment->engine->throttle(attachment, meter->probes, changing);
	now = now_ns();
	for (size_t i = 0; i < changing; i++) {
		voices |= meter->probes[i]->throttle == THROTTLE_NONE && silences;
		meter->probes[i]->wanted_throttle = meter->probes[i]->throttle;
	}
	if (voices)
		switch_hearing(meter, changing);
	for (size_t i = 0; i < count; i++)
		gauge_clock(gauges[i], now);
}

static void cover(struct meter *meter, struct gauge *gauge, double calls)
{
	meter->residual_ns += calls * gauge->price.off_ns;
	gauge->off_ns = 0;
	gauge->reference_before = meter->reference_calls;
}

void meter_observe(struct meter *meter, struct gauge *gauge, double rate, double reference_rate,
		   uint64_t reference_at_opening)
{
	const struct observation seen = {
		.rate = rate,
		.reference_rate = reference_rate,
		.off_ns = (double)gauge->off_ns,
		.reference_calls = (double)(reference_at_opening - gauge->reference_before),
	};

	cover(meter, gauge, estimate_observe(&gauge->unseen, &seen));
}

void meter_extrapolate(struct meter *meter, struct gauge *gauge)
{
	/* The usual rate errs on the high side, for the target's sake. */
	const double rate =
		gauge->unseen.windows ? MIN(gauge->usual, gauge->unseen.mean) : gauge->usual;

	cover(meter, gauge, estimate_add(&gauge->unseen, rate * (double)gauge->off_ns));
}
