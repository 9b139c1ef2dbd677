// SPDX-License-Identifier: GPL-2.0
#include "session/launch.h"

#include <signal.h>

#include "process/follow.h"
#include "session/miss.h"

struct launch {
	struct session *session;
	struct target *target;
	struct follower *follower;
	bool started; /* the command's first program has been loaded */
	bool refused; /* and it was killed before it ran */
	int failure;  /* why nothing has been traced so far */
	struct error error;
};

static void record_failure(struct launch *launch, int code, const struct error *error)
{
	launch->failure = code;
	launch->error = *error;
}

/* Better no run than a long one that tells the user nothing. */
static void refuse(struct launch *launch, int code, const struct error *error)
{
	record_failure(launch, code, error);
	launch->started = launch->refused = true;
	kill(launch->target->pid, SIGKILL);
}

/* Being traced wakes a thread for signals that it ignores, so nothing is followed needlessly. */
static bool is_worth_following(struct launch *launch, const struct tracee *tracee)
{
	const uint32_t traits = tracee_own_traits(tracee);

	if (!(traits & OBJECT_CHECKS_LEAKS))
		return traits & (OBJECT_BRINGS_CODE | OBJECT_FORKS | OBJECT_CONFINES);
	results_note(
		&launch->session->results,
		"the children and later libraries of a program with LeakSanitizer are not traced, since that needs ptrace for itself");
	return false;
}

static void judge_start(struct launch *launch, const struct watch *watch)
{
	struct error error;
	int r;

	launch->started = true;
	if (session_has_probed(launch->session))
		return;
	r = explain_miss(watch, launch->target, &error);
	if (tracee_own_traits(watch->tracee) & OBJECT_BRINGS_CODE)
		record_failure(launch, r, &error);
	else
		refuse(launch, r, &error);
}

static void name_command(struct launch *launch, const struct tracee *tracee)
{
	struct strings *targets = &launch->session->results.base->targets;
	const struct image *program = tracee_program(tracee);

	if (program && !targets->count)
		strings_add(targets, program->path);
}

static void handle_failure(struct launch *launch, pid_t pid, int code, const struct error *error)
{
	if (!launch->started) {
		refuse(launch, code, error);
		return;
	}
	record_failure(launch, code, error);
	results_note(&launch->session->results, "process %d is not traced in full: %s", pid,
		     error->cause);
}

static bool handle_event(void *data, enum follow_event event, pid_t pid)
{
	struct launch *launch = data;
	struct watch *watch = NULL;
	struct error error;
	bool follow = true;
	int r;

	if (launch->refused)
		return follow;
	r = session_watch(launch->session, launch->target, pid, pid, &watch, &error);
	if (r == 0 && event != FOLLOW_STARTED)
		r = watch_cover(watch, false, &error);
	if (r == 0 && event == FOLLOW_STARTED) {
		if (!launch->started)
			judge_start(launch, watch);
		follow = is_worth_following(launch, watch->tracee);
	}
	if (watch) {
		name_command(launch, watch->tracee);
		watch->tracee->process->held = 0;
		watch->tracee->process->followed = follow;
	}
	if (r < 0 && r != -ESRCH)
		handle_failure(launch, pid, r, &error);
	return follow;
}

int launch_start(struct session *session, struct error *error)
{
	CLEANUP(free) struct launch *launch = calloc(1, sizeof(*launch));
	int r;

	if (!launch)
		return error_memory(error);
	launch->session = session;
	launch->target = &session->spec.targets.items[0];
	launch->failure = error_set(&launch->error, -ESRCH, "check that it runs without xtrace",
				    "the command ended before its program was loaded");
	r = follower_new(session->roster->loop, launch->target->pid, handle_event, launch,
			 &launch->follower, error);
	if (r == 0)
		session->launch = TAKE_PTR(launch);
	return r;
}

int launch_finish(struct session *session, struct error *error)
{
	CLEANUP(free) struct launch *launch = TAKE_PTR(session->launch);

	follower_free(launch->follower);
	for (size_t i = 0; i < session->watches.count; i++)
		session->watches.items[i]->tracee->process->followed = false;
	if (launch->refused || !session_has_probed(session)) {
		*error = launch->error;
		return launch->failure;
	}
	note_idle_patterns(&session->results, launch->target);
	return 0;
}
