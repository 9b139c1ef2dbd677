// SPDX-License-Identifier: GPL-2.0
#include "api/ticker.h"

#include <string.h>
#include <xtrace/bus.h>

#include "api/message.h"

#define FIRST_US 300000
#define INTERVAL_US 100000
#define ACCURACY_US 10000

static int send_step(sd_bus_message *call, const char *text)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *signal = NULL;
	sd_bus *bus = sd_bus_message_get_bus(call);
	int r = sd_bus_message_new_signal(bus, &signal, XTRACE_BUS_PATH, XTRACE_BUS_INTERFACE,
					  XTRACE_SIGNAL_PROGRESS);

	/* Steps name files, which are not for everyone on the bus to see. */
	if (r >= 0 && sd_bus_is_bus_client(bus) > 0)
		r = sd_bus_message_set_destination(signal, sd_bus_message_get_sender(call));
	if (r >= 0)
		r = message_append_text(signal, text);
	return r < 0 ? r : sd_bus_send(bus, signal, NULL);
}

static int on_tick(sd_event_source *timer, UNUSED uint64_t now, void *data)
{
	struct ticker *ticker = data;
	const struct progress step =
		ticker->running ? progress_get() : (struct progress){ "waiting for other work" };

	if (strcmp(step.text, ticker->sent.text) != 0 && send_step(ticker->call, step.text) < 0)
		return 0;
	ticker->sent = step;
	sd_event_source_set_time_relative(timer, INTERVAL_US);
	return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void ticker_start(struct ticker *ticker, sd_bus_message *call)
{
	sd_event *loop = sd_bus_get_event(sd_bus_message_get_bus(call));

	ticker->call = call;
	if (loop)
		sd_event_add_time_relative(loop, &ticker->timer, CLOCK_MONOTONIC, FIRST_US,
					   ACCURACY_US, on_tick, ticker);
}

void ticker_stop(struct ticker *ticker)
{
	ticker->timer = sd_event_source_disable_unref(ticker->timer);
}
