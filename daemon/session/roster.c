// SPDX-License-Identifier: GPL-2.0
#include "session/roster.h"

struct member {
	struct roster *roster;
	struct tracee *tracee;
	sd_event_source *exit;
};

static void member_free(struct member *member)
{
	sd_event_source_unref(member->exit);
	if (member->tracee)
		LIST_REMOVE(member->tracee, link);
	tracee_freep(&member->tracee);
	free(member);
}
DEFINE_CLEANUP(struct member *, member_free)

static void end(struct member *member)
{
	struct roster *roster = member->roster;

	map_remove(&roster->members, (uint64_t)member->tracee->process->pid);
	roster->ended(roster, member->tracee);
	member_free(member);
}

static int handle_exit(sd_event_source *source UNUSED, int fd UNUSED, uint32_t events UNUSED,
		       void *member)
{
	end(member);
	return 0;
}

struct tracee *roster_find(struct roster *roster, pid_t pid)
{
	struct member *member = map_get(&roster->members, (uint64_t)pid);

	if (!member)
		return NULL;
	if (!tracee_has_ended(member->tracee))
		return member->tracee;
	end(member);
	return NULL;
}

static int add(struct roster *roster, pid_t pid, pid_t held, const struct engine *engine,
	       struct tracee **tracee, struct error *error)
{
	CLEANUP(member_free) struct member *member = calloc(1, sizeof(*member));
	int r;

	if (!member)
		return error_memory(error);
	member->roster = roster;
	r = tracee_new(pid, held, engine, &member->tracee, error);
	if (r < 0)
		return r;
	member->tracee->peers = &roster->tracees;
	LIST_INSERT_HEAD(&roster->tracees, member->tracee, link);
	r = sd_event_add_io(roster->loop, &member->exit, member->tracee->process->pidfd, EPOLLIN,
			    handle_exit, member);
	if (r < 0 || map_put(&roster->members, (uint64_t)pid, member) < 0)
		return error_errno(error, r < 0 ? r : -ENOMEM, "cannot watch process %d", pid);
	*tracee = TAKE_PTR(member)->tracee;
	return 0;
}

int roster_get(struct roster *roster, pid_t pid, pid_t held, const struct engine *engine,
	       struct tracee **tracee, struct error *error)
{
	*tracee = roster_find(roster, pid);
	if (!*tracee)
		return add(roster, pid, held, engine, tracee, error);
	if ((*tracee)->attachment->engine != engine)
		return error_set(error, -EBUSY,
				 "use that engine, or disable the tracing sessions that have it",
				 "the %s engine is already tracing process %d",
				 (*tracee)->attachment->engine->name, pid);
	(*tracee)->process->held = held;
	return 0;
}

void roster_put(struct roster *roster, struct tracee *tracee)
{
	const uint64_t pid = (uint64_t)tracee->process->pid;
	struct member *member = map_get(&roster->members, pid);

	tracee->process->held = 0;
	if (!member || member->tracee != tracee || !LIST_EMPTY(&tracee->listeners))
		return;
	map_remove(&roster->members, pid);
	member_free(member);
}
