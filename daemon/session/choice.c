// SPDX-License-Identifier: GPL-2.0
#include "session/choice.h"

/* Left to itself, xtrace never stops a running process. */
static int choose_for_running(struct choice *choice, struct error *error)
{
	if (engine_kmod.check(error) == 0) {
		*choice = (struct choice){ &engine_kmod, "the module is loaded", NULL };
		return 0;
	}
	*choice = (struct choice){
		&engine_bpf, "the module is not available",
		"each probe traps into the kernel, at microseconds a call; --engine=direct costs tens of nanoseconds, and stops the process for a moment"
	};
	if (engine_bpf.check(error) == 0)
		return 0;
	error_remedy(error, "%s; or use --engine=direct, which stops the process for a moment",
		     error->remedy);
	return -EPERM;
}

int choose_engine(const struct spec *spec, const struct engine *owner, struct choice *choice,
		  struct error *error)
{
	int r = 0;

	if (spec->engine)
		*choice = (struct choice){ spec->engine, "it was asked for", NULL };
	else if (owner)
		*choice = (struct choice){ owner, "another tracing session uses it there", NULL };
	else if (spec->targets.items[0].scope == SCOPE_LAUNCH)
		*choice =
			(struct choice){ &engine_direct, "it is the cheapest for a launch", NULL };
	else
		r = choose_for_running(choice, error);
	r = r ?: choice->engine->check(error);
	if (r == 0 && spec->exits == EXITS_RETURN && !choice->engine->has_return_probes)
		return error_set(error, -ENOTSUP,
				 "leave out --exits, or add --engine=bpf or --engine=kmod",
				 "the %s engine has no return probes", choice->engine->name);
	return r;
}
