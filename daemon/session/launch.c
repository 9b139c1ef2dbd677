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

/* The libraries are left out, since the C library itself has every such function. */
static bool may_bring_code(const struct tracee *tracee)
{
	const struct image *program = tracee_program(tracee);

	return program && (object_info(program->object)->traits & OBJECT_BRINGS_CODE);
}

static void judge_start(struct launch *launch, const struct watch *watch)
{
	struct error error;
	int r;

	launch->started = true;
	if (session_has_probed(launch->session))
		return;
	r = explain_miss(watch, launch->target, &error);
	if (may_bring_code(watch->tracee))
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

static void handle_event(void *data, enum follow_event event, pid_t pid)
{
	struct launch *launch = data;
	struct session *session = launch->session;
	struct watch *watch = NULL;
	struct error error;
	int r;

	/* Only the first program's start is judged, and a start maps nothing. */
	if (launch->refused || (event == FOLLOW_STARTED && launch->started))
		return;
	r = session_watch(session, launch->target, pid, pid, &watch, &error);
	if (r == 0 && event == FOLLOW_STARTED)
		judge_start(launch, watch);
	else if (r == 0)
		r = watch_cover(watch, false, &error);
	if (watch) {
		name_command(launch, watch->tracee);
		watch->tracee->process->held = 0;
	}
	if (r == 0 || r == -ESRCH)
		return;
	if (!launch->started) {
		refuse(launch, r, &error);
		return;
	}
	record_failure(launch, r, &error);
	results_note(&session->results, "process %d is not traced in full: %s", pid, error.cause);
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
	if (launch->refused || !session_has_probed(session)) {
		*error = launch->error;
		return launch->failure;
	}
	note_idle_patterns(&session->results, launch->target);
	return 0;
}
