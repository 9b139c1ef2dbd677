// SPDX-License-Identifier: GPL-2.0
#include "api/methods.h"

#include <xtrace/bus.h>

#include "api/call.h"

#define HANDLER(name)                                                                          \
	static int on_##name(sd_bus_message *message, void *data, UNUSED sd_bus_error *unused) \
	{                                                                                      \
		return call_dispatch(message, data, &method_##name);                           \
	}

HANDLER(enable)
HANDLER(launch)
HANDLER(disable)
HANDLER(forget)
HANDLER(list)
HANDLER(export)
HANDLER(history)
HANDLER(history_status)
HANDLER(convert)
HANDLER(compare)
HANDLER(rehearse)
HANDLER(inspect_file)
HANDLER(inspect_process)
HANDLER(inspect_kernel)
HANDLER(doctor)
HANDLER(reset)
HANDLER(reload)

/* call_dispatch() takes the place of sd-bus's own check. */
#define FLAGS SD_BUS_VTABLE_UNPRIVILEGED

static const sd_bus_vtable vtable[] = {
	SD_BUS_VTABLE_START(0),
	SD_BUS_METHOD_WITH_ARGS(
		"Enable", SD_BUS_ARGS("as", targets, "a{sv}", options),
		SD_BUS_RESULT("s", name, "s", engine, "t", functions, "t", skipped, "as", notes),
		on_enable, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Launch", SD_BUS_ARGS("i", pid, "a{sv}", options),
				SD_BUS_RESULT("s", name), on_launch, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Disable", SD_BUS_ARGS("s", name), SD_BUS_NO_RESULT, on_disable,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Forget", SD_BUS_ARGS("s", name), SD_BUS_NO_RESULT, on_forget,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("List", SD_BUS_ARGS("b", active_only), SD_BUS_RESULT("as", names),
				on_list, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Export", SD_BUS_ARGS("s", name, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_export, FLAGS),
	SD_BUS_METHOD_WITH_ARGS(
		"History", SD_BUS_ARGS("s", name, "t", since_ns, "t", until_ns, "b", strict_end),
		SD_BUS_RESULT("h", recording), on_history, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("HistoryStatus", SD_BUS_NO_ARGS,
				SD_BUS_RESULT("s", state, "s", problem, "t", bytes),
				on_history_status, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Convert",
				SD_BUS_ARGS("h", recording, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_convert, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Compare",
				SD_BUS_ARGS("h", before, "s", before_path, "h", after, "s",
					    after_path, "s", format, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_compare, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Reset", SD_BUS_NO_ARGS, SD_BUS_RESULT("as", lines), on_reset,
				FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Reload", SD_BUS_NO_ARGS, SD_BUS_NO_RESULT, on_reload, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Rehearse", SD_BUS_ARGS("as", targets, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_rehearse, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectFile", SD_BUS_ARGS("h", file, "s", path, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_file, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectProcess", SD_BUS_ARGS("i", pid, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_process, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("InspectKernel", SD_BUS_ARGS("s", target, "a{sv}", options),
				SD_BUS_RESULT("h", data), on_inspect_kernel, FLAGS),
	SD_BUS_METHOD_WITH_ARGS("Doctor", SD_BUS_NO_ARGS, SD_BUS_RESULT("h", data), on_doctor,
				FLAGS),
	SD_BUS_SIGNAL_WITH_ARGS(XTRACE_SIGNAL_PROGRESS, SD_BUS_ARGS("s", step), 0),
	SD_BUS_VTABLE_END,
};

int methods_register(sd_bus *bus, struct methods *methods)
{
	return sd_bus_add_object_vtable(bus, NULL, XTRACE_BUS_PATH, XTRACE_BUS_INTERFACE, vtable,
					methods);
}
