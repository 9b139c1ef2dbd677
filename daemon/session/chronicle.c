// SPDX-License-Identifier: GPL-2.0
#include "session/chronicle.h"

#include "base/clock.h"
#include "base/log.h"
#include "session/session.h"

#define ACCURACY_US 1000

static void hand_over(struct chronicle *chronicle, const struct session *session, bool last)
{
	struct snapshot *snapshot;

	if (session->spec.dry_run || !session_has_probed(session))
		return;
	if (session_snapshot(session, true, &snapshot) < 0) {
		log_warning("no memory for the history of '%s'", session->results.base->name);
		return;
	}
	snapshot->active = !last;
	/* History keeps nothing per unit, and holds on to the snapshot for an interval. */
	free(TAKE_PTR(snapshot->portions.items));
	snapshot->portions.count = snapshot->portions.capacity = 0;
	history_add(chronicle->history, snapshot);
}

static void hand_over_all(struct chronicle *chronicle)
{
	const struct sessions *sessions = chronicle->scout->sessions;

	scout_catch_up(chronicle->scout);
	for (size_t i = 0; i < sessions->count; i++)
		if (sessions->items[i]->results.base->active)
			hand_over(chronicle, sessions->items[i], false);
}

/* The wall clock only chooses the phase, so a step makes no interval longer. */
static void set_timer(struct chronicle *chronicle, bool after_tick)
{
	const uint64_t interval_ns = chronicle->settings.interval_ns;
	uint64_t wait_ns = interval_ns - clock_ns(CLOCK_REALTIME) % interval_ns;

	if (after_tick && wait_ns < interval_ns / 100)
		wait_ns += interval_ns;
	sd_event_source_set_time(chronicle->timer, (now_ns() + wait_ns) / NS_PER_US);
	sd_event_source_set_enabled(chronicle->timer,
				    chronicle->settings.enabled ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static int on_tick(UNUSED sd_event_source *source, UNUSED uint64_t now_us, void *data)
{
	struct chronicle *chronicle = data;

	if (!history_is_behind(chronicle->history))
		hand_over_all(chronicle);
	history_tidy(chronicle->history);
	set_timer(chronicle, true);
	return 0;
}

int chronicle_configure(struct chronicle *chronicle, const char *directory,
			const struct history_settings *settings, struct error *error)
{
	int r = 0;

	if (!chronicle->history)
		r = history_new(directory, &chronicle->history, error);
	if (r < 0)
		return r;
	if (!chronicle->timer)
		r = sd_event_add_time(chronicle->scout->roster->loop, &chronicle->timer,
				      CLOCK_MONOTONIC, UINT64_MAX, ACCURACY_US, on_tick, chronicle);
	if (r < 0)
		return error_errno(error, r, "cannot set the timer of history");
	/* What came before is kept, or not, by the settings of its time. */
	if (settings->enabled != chronicle->settings.enabled)
		hand_over_all(chronicle);
	chronicle->settings = *settings;
	history_configure(chronicle->history, settings);
	set_timer(chronicle, false);
	return 0;
}

void chronicle_end(struct chronicle *chronicle, const struct session *session)
{
	if (chronicle->history)
		hand_over(chronicle, session, true);
}

void chronicle_clear(struct chronicle *chronicle)
{
	chronicle->timer = sd_event_source_disable_unref(chronicle->timer);
	if (chronicle->history)
		history_free(TAKE_PTR(chronicle->history));
}
