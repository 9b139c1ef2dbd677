/* SPDX-License-Identifier: GPL-2.0 */
/* A connection to xtraced: the service, or a private daemon that ends with it. */
#pragma once

#include <systemd/sd-bus.h>

#include "arguments.h"
#include "progress.h"

/* A zeroed client is closed. */
struct client {
	sd_bus *bus;
	char *owner;  /* the service's unique name, if it was pinged on the system bus */
	pid_t daemon; /* 0 for the service */
	pid_t agent;  /* asks for a password when polkit wants one; or 0 */
	struct waiter waiter;
};

/* -ECONNREFUSED if no service is running. */
int client_open_service(struct client *client, const struct arguments *arguments,
			struct error *error);

/* The same, but the bus does not start a service that is stopped. */
int client_open_running(struct client *client, const struct arguments *arguments,
			struct error *error);

/* Nor does this start an agent for passwords, or wait for the service. */
int client_open_quietly(struct client *client, const struct arguments *arguments);
int client_open_private(struct client *client, struct error *error);

/* Waits until a private daemon has detached and gone. */
void client_close(struct client *client);
#define client_closep client_close

/*
 * Calls have no time limit. They give -EREMOTEIO if the daemon refused, -ENOENT if that was for
 * lack of the thing named, and another code if it was not reached.
 */
int client_reload(struct client *client, struct error *error);
int client_reset(struct client *client, struct strings *lines, struct error *error);

/* For methods that take a session's name. The first prints its failures, and returns a status. */
int client_call_each(struct client *client, const char *method, const struct strings *names);
int client_call_name(struct client *client, const char *method, const char *name,
		     struct error *error);

int client_list(struct client *client, bool active_only, struct strings *names,
		struct error *error);

/* Enable, with the words as targets, or Launch if there is a @pid. */
int client_start(struct client *client, const struct arguments *arguments, pid_t pid,
		 sd_bus_message **reply, struct error *error);

/* What to export: a recording if @recording is a descriptor, and else the session @name. */
struct export_request {
	const char *name;
	int recording;
	const char *format;
	const char *sort; /* or NULL */
	const char *histogram;
	const char *callers;
};

int client_export(struct client *client, const struct export_request *request, int *fd,
		  struct error *error);

struct time_range {
	uint64_t since_ns, until_ns;
	bool strict_end; /* leave out an interval that goes on past the end */
};

/* Gives a recording in @fd. */
int client_history(struct client *client, const char *name, const struct time_range *range, int *fd,
		   struct error *error);
int client_history_status(struct client *client, sd_bus_message **reply, struct error *error);

/* Compare the open recordings that the two words name. */
int client_compare(struct client *client, const struct arguments *arguments, int before, int after,
		   int *fd, struct error *error);

/* Each gives JSON in @fd. The first inspects @pid, or else the open @file that the word names. */
int client_inspect(struct client *client, const struct arguments *arguments, pid_t pid, int file,
		   int *fd, struct error *error);
int client_rehearse(struct client *client, const struct arguments *arguments, int *fd,
		    struct error *error);
int client_doctor(struct client *client, int *fd, struct error *error);

int reply_read_texts(sd_bus_message *reply, struct strings *texts, struct error *error);

/* Fill @error for a reply that cannot be understood. */
int reply_unreadable(struct error *error);
