// SPDX-License-Identifier: GPL-2.0
#include "session/placement.h"

#include <string.h>

#include "session/fitness.h"

#define SHARED "another tracing session uses it there"
#define NOTED_REASONS_MAX 4

static int check_owner(const struct session *session, const struct tracee *tracee,
		       struct error *error)
{
	const struct engine *owner = tracee->attachment->engine, *first = session->choice.engine;
	const struct spec *spec = &session->spec;
	const bool is_free = !spec->engine && spec->targets.items[0].scope != &scope_launch;

	if (is_free && owner == &engine_direct && first != owner &&
	    session->choice.fallback != owner)
		return error_set(
			error, -EBUSY,
			"add --engine=direct, or disable the tracing sessions that have it",
			"the direct engine is already tracing process %d, and has to stop it for each change",
			tracee->process->pid);
	if (is_free ? spec->exits == EXITS_SITE || owner->has_return_probes :
		      strcmp(owner->name, first->name) == 0)
		return 0;
	return error_set(
		error, -EBUSY,
		is_free ? "leave out --exits, or disable the tracing sessions that have it" :
			  "use that engine, or disable the tracing sessions that have it",
		"the %s engine is already tracing process %d", owner->name, tracee->process->pid);
}

/* Probes on a file in every process reach this one too, so their engine has a claim on it. */
static const struct engine *fallback_for(const struct session *session, const struct tracee *tracee)
{
	const struct tracee *peer;

	LIST_FOREACH(peer, &session->roster->tracees, link) {
		if (session->spec.engine || peer->process || peer->kernel)
			continue;
		for (size_t i = 0; i < tracee->files.count; i++)
			if (tracee->files.items[i]->image &&
			    images_share_file(tracee->files.items[i]->image,
					      peer->files.items[0]->image))
				return peer->attachment->engine;
	}
	return session->choice.fallback;
}

/* @error comes with the reason, and goes with the fallback's own failure. */
static int fall_back(const struct session *session, struct tracee *tracee, char reason[REASON_SIZE],
		     struct error *error)
{
	snprintf(reason, REASON_SIZE, "%s%.400s",
		 session->spec.engine ? "it was asked for, and " : "", error->cause);
	return tracee_attach(tracee, fallback_for(session, tracee), error);
}

static int add_process(struct session *session, pid_t pid, pid_t held, struct tracee **added,
		       char reason[REASON_SIZE], struct error *error)
{
	CLEANUP(tracee_free) struct tracee *tracee = NULL;
	int r = tracee_new(pid, held, &tracee, error);

	if (r < 0)
		return r;
	r = tracee_attach(tracee, session->choice.engine, error);
	if (r < 0 && session->choice.fallback)
		r = fall_back(session, tracee, reason, error);
	if (r < 0)
		return r;
	*added = tracee;
	return roster_add(session->roster, TAKE_PTR(tracee), error);
}

int placement_get(struct session *session, pid_t pid, pid_t held, struct tracee **tracee,
		  char reason[REASON_SIZE], struct error *error)
{
	int r;

	snprintf(reason, REASON_SIZE, "%s", session->choice.reason);
	*tracee = roster_find(session->roster, pid);
	if (!*tracee)
		return add_process(session, pid, held, tracee, reason, error);
	r = session_find_watch(session, *tracee) ? 0 : check_owner(session, *tracee, error);
	if (r < 0)
		return r;
	if (!session->spec.engine || (*tracee)->attachment->engine != session->choice.engine)
		snprintf(reason, REASON_SIZE, SHARED);
	(*tracee)->process->held = held;
	return 0;
}

static bool may_move(const struct session *session, const struct watch *watch)
{
	const struct tracee *tracee = watch->tracee;

	return session->choice.fallback && tracee->attachment->engine == session->choice.engine &&
	       !tracee->committed && !watch->holds.count &&
	       LIST_FIRST(&tracee->listeners) == &watch->listener &&
	       !LIST_NEXT(&watch->listener, link);
}

static int place(struct session *session, struct watch *watch, bool late, struct error *error)
{
	struct tracee *tracee = watch->tracee;
	int r = tracee_scan(tracee, error);

	if (r < 0)
		return r;
	r = fitness_check(watch, error) ?: watch_try_cover(watch, late, error);
	if (r == 0 || tracee->committed || watch->holds.count || tracee_has_ended(tracee))
		return r;
	return fall_back(session, tracee, watch->reason, error) ?: watch_cover(watch, late, error);
}

static void note_cost(struct session *session, const struct watch *watch)
{
	if (session->spec.engine || session->choice.advice ||
	    watch->tracee->attachment->engine->patches_code ||
	    session->results.reasons.count > NOTED_REASONS_MAX)
		return;
	results_note(&session->results,
		     "uprobes are used, as %s; " COST_OF_UPROBES
		     ", where a patch costs tens of nanoseconds",
		     strcmp(watch->reason, SHARED) == 0 ? "another tracing session has them there" :
							  watch->reason);
}

int placement_cover(struct session *session, struct watch *watch, bool late, struct error *error)
{
	const bool was_committed = watch->tracee->committed;
	const size_t objections = watch->objections;
	const bool had_probed = watch->has_probed;
	const int r = may_move(session, watch) ? place(session, watch, late, error) :
						 watch_cover(watch, late, error);

	if (watch->has_probed && !had_probed)
		note_cost(session, watch);
	if (watch->has_probed && !had_probed && session->results.base->is_rule &&
	    watch->tracee->process)
		crashes_admit(&session->crashes, watch->tracee->process);
	if (was_committed && watch->objections > objections)
		results_note(
			&session->results,
			"some functions are skipped or only counted in a process that was already patched through the module, as it can have only one engine; to have uprobes there, start every tracing session on it with --engine=kmod");
	return r;
}
