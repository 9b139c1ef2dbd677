// SPDX-License-Identifier: GPL-2.0
#include "api/caller.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"

#define PROC_FILE_MAX 256
#define SENDERS_KEPT 256

/*
 * While sd-bus awaits the bus's answer, it takes in all that has come before. To ask at each call
 * would move a flood from the bus's bounded queue into ours. A bus never uses a unique name again.
 */
static struct sender {
	char name[32];
	struct caller caller;
} senders[SENDERS_KEPT];
static size_t n_senders;

static char *read_about(pid_t pid, const char *name)
{
	char path[64], *text = NULL;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return read_file_at(AT_FDCWD, path, PROC_FILE_MAX, &text, NULL) < 0 ? NULL : text;
}

/* Not the command line: reading a process's memory can block for as long as the process likes. */
static void describe(struct caller *caller)
{
	CLEANUP(free) char *command = read_about(caller->pid, "comm");
	CLEANUP(free) char *login = read_about(caller->pid, "loginuid");

	if (command && *command)
		snprintf(caller->command, sizeof(caller->command), "%.*s", (int)strlen(command) - 1,
			 command);
	if (login && *login)
		caller->login_uid = (uid_t)strtoul(login, NULL, 10);
}

static int look_up(sd_bus_message *message, struct caller *caller, struct error *error)
{
	const uint64_t wanted = SD_BUS_CREDS_EUID | SD_BUS_CREDS_PID;
	CLEANUP(sd_bus_creds_unref) sd_bus_creds *creds = NULL;
	sd_bus *bus = sd_bus_message_get_bus(message);
	int r;

	*caller = (struct caller){ .login_uid = NO_LOGIN };
	/* A direct peer writes the sender field itself, so only its socket can vouch for it. */
	if (sd_bus_is_bus_client(bus) > 0)
		r = sd_bus_query_sender_creds(message, wanted, &creds);
	else
		r = sd_bus_get_owner_creds(bus, wanted, &creds);
	if (r >= 0)
		r = sd_bus_creds_get_euid(creds, &caller->uid);
	if (r < 0)
		return error_errno(error, r, "cannot tell who calls %s",
				   sd_bus_message_get_member(message));
	if (sd_bus_creds_get_pid(creds, &caller->pid) >= 0)
		describe(caller);
	return 0;
}

int caller_identify(sd_bus_message *message, struct caller *caller, struct error *error)
{
	const char *name = sd_bus_message_get_sender(message);
	struct sender *sender;
	int r;

	if (sd_bus_is_bus_client(sd_bus_message_get_bus(message)) <= 0 || !name || *name != ':' ||
	    strlen(name) >= sizeof(sender->name))
		return look_up(message, caller, error);
	for (sender = senders; sender < senders + MIN(n_senders, ARRAY_SIZE(senders)); sender++) {
		if (strcmp(sender->name, name) == 0) {
			*caller = sender->caller;
			return 0;
		}
	}
	r = look_up(message, caller, error);
	if (r < 0)
		return r;
	sender = &senders[n_senders++ % ARRAY_SIZE(senders)];
	memcpy(sender->name, name, strlen(name) + 1);
	sender->caller = *caller;
	return 0;
}

void caller_forget_senders(void)
{
	n_senders = 0;
}
