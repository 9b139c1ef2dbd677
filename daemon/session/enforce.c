// SPDX-License-Identifier: GPL-2.0
#include "session/enforce.h"

#include "session/members.h"

void enforce_on_processes(struct session *session)
{
	for (size_t i = session->watches.count; i-- > 0;) {
		struct watch *watch = session->watches.items[i];

		if (watch->tracee->process && !members_allow(session, watch->tracee->process)) {
			watch_doubt(watch);
			session_drop(session, watch);
		}
	}
}

int enforce_policy(struct session *session, struct error *error)
{
	const struct limits *limits = session->spec.limits;
	struct choice choice = {};
	int r = limits_check_spec(limits, &session->spec, error);

	if (r < 0)
		return r;
	enforce_on_processes(session);
	for (size_t i = 0; r == 0 && i < session->watches.count; i++) {
		struct watch *watch = session->watches.items[i];
		const struct engine *engine = watch->tracee->attachment->engine;

		r = limits_allow_engine(limits, engine) ?
			    watch_release_denied(watch, error) :
			    limits_refuse_engine(limits, engine->name, error);
	}
	r = r ?: choose_engine(&session->spec, &choice, error);
	if (r == 0)
		session->choice = choice;
	return r;
}
