// SPDX-License-Identifier: GPL-2.0
#include "api/clients.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"

#define MIB (UINT64_C(1) << 20)
#define SWEEP_US 1000000
#define REFUSAL_WINDOW_NS (10 * NS_PER_S)
#define REFUSALS_LOGGED 30

static const struct caps trusted_caps = {
	.connections = 128,
	.calls = 256,
	.sessions = SIZE_MAX, /* the tracer has a cap for the host */
	.replies = 256,
	.reply_bytes = 2048 * MIB,
};

/* The bus stops reading from a sender of whom it holds 64 descriptors, so replies stay well below.
 */
static const struct caps other_caps = {
	.connections = 4,
	.calls = 16,
	.authorisations = 8,
	.sessions = 16,
	.replies = 8,
	.reply_bytes = 256 * MIB,
};

bool uid_is_trusted(uid_t uid)
{
	return uid == 0 || uid == geteuid();
}

const struct caps *caps_of(uid_t uid)
{
	return uid_is_trusted(uid) ? &trusted_caps : &other_caps;
}

/*
 * The descriptor that was sent carries a lock, which lasts as long as any copy of it does: in a
 * queue, in the bus or in the client. The probe is the same file opened anew.
 */
void client_watch_reply(struct client *client, int fd)
{
	char path[sizeof("/proc/self/fd/") + 10];
	CLEANUP(close) int probe = -1;
	struct stat status;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	probe = open(path, O_RDONLY | O_CLOEXEC);
	if (probe >= 0 && fstat(fd, &status) == 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 &&
	    ARRAY_PUSH(&client->replies, (struct open_reply){ probe, (uint64_t)status.st_size }) ==
		    0)
		probe = -1;
}

static void drop_closed_replies(struct client *client)
{
	for (size_t i = client->replies.count; i-- > 0;) {
		if (flock(client->replies.items[i].probe, LOCK_EX | LOCK_NB) == 0) {
			close(client->replies.items[i].probe);
			ARRAY_SWAP_REMOVE(&client->replies, i);
		}
	}
}

int client_check_replies(struct client *client, struct error *error)
{
	uint64_t bytes = 0;

	drop_closed_replies(client);
	for (size_t i = 0; i < client->replies.count; i++)
		bytes += client->replies.items[i].bytes;
	if (client->replies.count < client->caps->replies && bytes < client->caps->reply_bytes)
		return 0;
	return error_set(error, -ENOBUFS, "read and close them, or end the programs that hold them",
			 "user %u has %zu results of %" PRIu64
			 " bytes unread or open; the limit is %zu results or %" PRIu64 " MiB",
			 client->uid, client->replies.count, bytes, client->caps->replies,
			 client->caps->reply_bytes / MIB);
}

static void end_refusal_window(struct client *client)
{
	if (client->refusals > REFUSALS_LOGGED)
		log_warning("audit: %" PRIu64 " more calls of uid %u were refused",
			    client->refusals - REFUSALS_LOGGED, client->uid);
	client->refusals = 0;
}

bool client_logs_refusal(struct client *client)
{
	if (!client->refusals)
		client->refusals_since_ns = now_ns();
	return ++client->refusals <= REFUSALS_LOGGED;
}

static void client_free(struct client *client)
{
	end_refusal_window(client);
	for (size_t i = 0; i < client->replies.count; i++)
		close(client->replies.items[i].probe);
	free(client->replies.items);
	free(client);
}

/* It runs only while there are clients, so an idle daemon sleeps. */
static int on_sweep(sd_event_source *timer, UNUSED uint64_t now, void *data)
{
	struct clients *clients = data;

	for (size_t i = clients->all.count; i-- > 0;) {
		struct client *client = clients->all.items[i];

		drop_closed_replies(client);
		if (now_ns() - client->refusals_since_ns >= REFUSAL_WINDOW_NS)
			end_refusal_window(client);
		if (!client->n_calls && !client->replies.count && !client->refusals) {
			client_free(client);
			ARRAY_SWAP_REMOVE(&clients->all, i);
		}
	}
	if (!clients->all.count) {
		clients->sweeper = sd_event_source_disable_unref(timer);
		return 0;
	}
	sd_event_source_set_time_relative(timer, SWEEP_US);
	return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

struct client *clients_get(struct clients *clients, uid_t uid)
{
	CLEANUP(free) struct client *new = NULL;

	for (size_t i = 0; i < clients->all.count; i++)
		if (clients->all.items[i]->uid == uid)
			return clients->all.items[i];
	if (!clients->sweeper &&
	    sd_event_add_time_relative(clients->loop, &clients->sweeper, CLOCK_MONOTONIC, SWEEP_US,
				       0, on_sweep, clients) < 0)
		return NULL;
	new = malloc(sizeof(*new));
	if (!new)
		return NULL;
	*new = (struct client){ .uid = uid, .trusted = uid_is_trusted(uid), .caps = caps_of(uid) };
	TAILQ_INIT(&new->calls);
	return ARRAY_PUSH(&clients->all, new) < 0 ? NULL : TAKE_PTR(new);
}

void clients_clear(struct clients *clients)
{
	sd_event_source_disable_unref(clients->sweeper);
	for (size_t i = 0; i < clients->all.count; i++)
		client_free(clients->all.items[i]);
	free(clients->all.items);
	*clients = (struct clients){};
}
