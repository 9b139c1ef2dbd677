/* SPDX-License-Identifier: GPL-2.0 */
/* The life of a method call, and the steps that several methods share. */
#pragma once

#include "api/caller.h"
#include "api/message.h"
#include "api/methods.h"
#include "api/polkit.h"
#include "api/ticker.h"
#include "export/comparison.h"
#include "export/export.h"

/* A method call on its way to the control thread and back. Only the main thread uses the bus. */
struct call {
	struct job job;
	const struct method *method;
	sd_bus_message *message;
	struct ticker ticker;

	struct methods *methods;
	struct caller caller;
	struct client *client;
	TAILQ_ENTRY(call) link;
	unsigned int needed, granted; /* ACTION_BIT()s */
	struct question question;
	bool asking;
	char *values_of; /* the session whose captured values it has met */
	bool refused;	 /* for lack of a right, or at a cap */

	struct options options;
	char *name;
	pid_t pid;
	int active_only;
	int file; /* the client's: a recording, or an object to inspect */
	int compared[SIDES];
	char *paths[SIDES];
	const struct export_format *format;
	struct export_options export;
	struct history_range range;

	int result;
	struct error error;
	struct snapshot *snapshot;
	struct strings lines;
	uint64_t history_bytes;
	int fd;
};

/* The steps of a method. All but run() are on the main thread, and may be missing. */
struct method {
	int (*read)(struct call *call);	 /* for anyone, so it must only take the arguments */
	int (*begin)(struct call *call); /* once the caller has permission, and its turn */
	int (*run)(struct call *call, struct tracer *tracer);
	int (*reply)(const struct call *call, sd_bus_message *reply);
	enum action action;
	bool private_only;
	bool is_trial; /* it changes nothing, so only a refusal is audited */
};

/* Takes @message through @method, and answers it. Returns as an sd-bus handler does. */
int call_dispatch(sd_bus_message *message, struct methods *methods, const struct method *method);

struct call *call_new(sd_bus_message *message, const struct method *method);

/* Send the reply or the error, and free the call. */
void call_answer(struct call *call);

/*
 * For a run step that is about to give out the values in @snapshot. If it fails, the step must
 * return its error having changed nothing, and runs again once the caller has the right to them.
 */
int call_check_values(struct call *call, const struct snapshot *snapshot);

int call_read_basic(struct call *call, char type, void *value);
int call_read_name(struct call *call);
int call_read_file(struct call *call);

/* The targets or the pid, and then the options of tracing. */
int call_read_targets(struct call *call);
int call_read_process(struct call *call);

int call_reply_lines(const struct call *call, sd_bus_message *reply);
int call_reply_fd(const struct call *call, sd_bus_message *reply);

/* Each is defined in one of methods-*.c. */
extern const struct method method_enable;
extern const struct method method_launch;
extern const struct method method_disable;
extern const struct method method_forget;
extern const struct method method_list;
extern const struct method method_export;
extern const struct method method_history;
extern const struct method method_history_status;
extern const struct method method_convert;
extern const struct method method_compare;
extern const struct method method_rehearse;
extern const struct method method_inspect_file;
extern const struct method method_inspect_process;
extern const struct method method_inspect_kernel;
extern const struct method method_doctor;
extern const struct method method_reset;
extern const struct method method_reload;
