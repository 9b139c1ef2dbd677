// SPDX-License-Identifier: GPL-2.0
/*
 * cycles count|both NUMBER TARGET...: enables, disables and forgets NUMBER sessions, at the daemon
 * that $XTRACE_SOCKET names. Half of them overlap with another. With "both", every second one is
 * timed.
 *
 * Each session gives a line: its calls and its way in, or "0 refused: " and the daemon's words.
 */
#include <json.h>
#include <stdbool.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <xtrace/bus.h>

#include "../counted.h"

#define NO_TIMEOUT UINT64_MAX
#define DESTINATION XTRACE_BUS_NAME, XTRACE_BUS_PATH, XTRACE_BUS_INTERFACE

static sd_bus *bus;
static char **targets;

static void connect_to_daemon(void)
{
	const char *path = getenv(XTRACE_SOCKET_VARIABLE);
	char *address;

	REQUIRE(path && asprintf(&address, "unix:path=%s", path) > 0);
	REQUIRE(sd_bus_new(&bus) >= 0 && sd_bus_set_address(bus, address) >= 0);
	REQUIRE(sd_bus_set_method_call_timeout(bus, NO_TIMEOUT) >= 0 && sd_bus_start(bus) >= 0);
	free(address);
}

static bool enable(const char *name, bool timed)
{
	sd_bus_error error = SD_BUS_ERROR_NULL;
	sd_bus_message *call;
	int r;

	REQUIRE(sd_bus_message_new_method_call(bus, &call, DESTINATION, "Enable") >= 0);
	REQUIRE(sd_bus_message_append_strv(call, targets) >= 0);
	REQUIRE(sd_bus_message_append(call, "a{sv}", 3, "name", "s", name, "budget", "s", "off",
				      "count", "b", !timed) >= 0);
	r = sd_bus_call(bus, call, 0, &error, NULL);
	if (r < 0) {
		REQUIRE(error.name && strstr(error.name, XTRACE_ERROR_PREFIX));
		printf("0 refused: %.*s\n", (int)strcspn(error.message, "\n"), error.message);
	}
	sd_bus_error_free(&error);
	sd_bus_message_unref(call);
	return r >= 0;
}

static void print_status(const char *name)
{
	sd_bus_message *reply;
	json_object *status;
	int fd;

	REQUIRE(sd_bus_call_method(bus, DESTINATION, "Export", NULL, &reply, "ssa{sv}", name,
				   XTRACE_FORMAT_STATUS, 0) >= 0);
	REQUIRE(sd_bus_message_read(reply, "h", &fd) > 0);
	status = json_object_from_fd(fd);
	REQUIRE(status);
	printf("%s %s\n", json_object_get_string(json_object_object_get(status, "calls")),
	       json_object_get_string(json_object_object_get(status, "way_in")));
	json_object_put(status);
	sd_bus_message_unref(reply);
}

/* A session may have ended with its process. Forget fails for one that is still active. */
static void finish(const char *name)
{
	sd_bus_error error = SD_BUS_ERROR_NULL;

	if (sd_bus_call_method(bus, DESTINATION, "Disable", &error, NULL, "s", name) < 0)
		fprintf(stderr, "%s\n", error.message);
	sd_bus_error_free(&error);
	print_status(name);
	REQUIRE(sd_bus_call_method(bus, DESTINATION, "Forget", NULL, NULL, "s", name) >= 0);
}

int main(int argc, char **argv)
{
	bool both;

	REQUIRE(argc > 3);
	both = !strcmp(argv[1], "both");
	targets = argv + 3;
	setlinebuf(stdout);
	connect_to_daemon();
	for (long pair = 0; pair < number(argv[2]) / 2; pair++) {
		const bool overlap = pair & 1, timed_first = pair & 2;
		const bool first = enable("cycle-a", both && timed_first);
		bool second;

		if (first && !overlap)
			finish("cycle-a");
		second = enable("cycle-b", both && !timed_first);
		if (first && overlap)
			finish("cycle-a");
		if (second)
			finish("cycle-b");
	}
	sd_bus_flush_close_unref(bus);
	return 0;
}
