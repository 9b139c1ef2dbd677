// SPDX-License-Identifier: GPL-2.0
#include "progress.h"

#include <string.h>
#include <xtrace/bus.h>

#include "terminal.h"

#define NO_TIMEOUT UINT64_MAX
#define WAITER_STEP_US 50000

struct steps {
	const char *sender;
	bool shown;
};

static int on_message(sd_bus_message *message, void *data, UNUSED sd_bus_error *failure)
{
	struct steps *steps = data;
	const char *step;

	/* The bus delivers any user's signal that is addressed to us. */
	if (steps->sender && strcmp(sd_bus_message_get_sender(message) ?: "", steps->sender) != 0)
		return 0;
	if (sd_bus_message_is_signal(message, XTRACE_BUS_INTERFACE, XTRACE_SIGNAL_PROGRESS) > 0 &&
	    sd_bus_message_read(message, "s", &step) > 0) {
		print_progress(step);
		steps->shown = true;
	}
	return 0;
}

static int on_answer(sd_bus_message *message, void *answer, UNUSED sd_bus_error *failure)
{
	*(sd_bus_message **)answer = sd_bus_message_ref(message);
	return 1;
}

static int wait_for_bus(sd_bus *bus, const struct waiter *waiter)
{
	if (!waiter->goes_on)
		return sd_bus_wait(bus, NO_TIMEOUT);
	return sd_bus_wait(bus, WAITER_STEP_US)		?:
		       waiter->goes_on(waiter->context) ? 0 :
							  -ECANCELED;
}

static int await(sd_bus *bus, const char *sender, sd_bus_message *call, const struct waiter *waiter,
		 sd_bus_message **answer)
{
	CLEANUP(sd_bus_slot_unref) sd_bus_slot *filter = NULL;
	CLEANUP(sd_bus_slot_unref) sd_bus_slot *pending = NULL;
	struct steps steps = { .sender = sender };
	int r = sd_bus_add_filter(bus, &filter, on_message, &steps);

	if (r >= 0)
		r = sd_bus_call_async(bus, &pending, call, on_answer, answer, NO_TIMEOUT);
	while (!*answer && (r >= 0 || r == -EINTR))
		r = sd_bus_process(bus, NULL) ?: wait_for_bus(bus, waiter);
	if (steps.shown)
		print_progress(NULL);
	return *answer ? 0 : r;
}

int progress_call(sd_bus *bus, const char *sender, sd_bus_message *call,
		  const struct waiter *waiter, sd_bus_error *failure, sd_bus_message **reply)
{
	CLEANUP(sd_bus_message_unref) sd_bus_message *answer = NULL;
	int r;

	if (!waiter->goes_on && !isatty(STDERR_FILENO))
		return sd_bus_call(bus, call, NO_TIMEOUT, failure, reply);
	r = await(bus, sender, call, waiter, &answer);
	if (r < 0)
		return r;
	if (sd_bus_message_is_method_error(answer, NULL))
		return sd_bus_error_copy(failure, sd_bus_message_get_error(answer));
	if (reply)
		*reply = TAKE_PTR(answer);
	return sd_bus_message_rewind(reply ? *reply : answer, true);
}
