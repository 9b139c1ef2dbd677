// SPDX-License-Identifier: GPL-2.0
#include "session/choice.h"

#include "base/host.h"
#include "session/miss.h"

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

static int check_for_file(const struct spec *spec, struct error *error)
{
	if (spec->engine && spec->engine->patches_code)
		return error_set(error, -ENOTSUP,
				 "use --engine=kmod or --engine=bpf, or name the processes",
				 "the direct engine cannot trace a file in every process");
	if (spec->exits == EXITS_RETURN)
		return error_set(
			error, -ENOTSUP, "use --exits=site, or name the processes",
			"a file: target reaches processes that may not bear a return probe");
	return 0;
}

static void explain_absence(const struct target *target, struct error *error)
{
	struct error obstacle;
	const bool barred = host_check_loading(&obstacle) < 0 || host_check_unsigned(&obstacle) < 0;

	error_format(error, barred ? obstacle.remedy : "load it with \"modprobe xtrace\"",
		     "'%s' is a kernel target, and the xtrace module is not loaded%s%s",
		     target->text, barred ? ": " : "", barred ? obstacle.cause : "");
}

static int choose_for_kernel(const struct spec *spec, const struct target *target,
			     struct choice *choice, struct error *error)
{
	int r;

	*choice = (struct choice){ &engine_kmod, "only it traces the kernel", NULL };
	r = host_check_tracing(error);
	if (r < 0)
		return r;
	if (spec->engine && !spec->engine->attach_kernel)
		r = error_set(error, -ENOTSUP, "leave out --engine, or use --engine=kmod",
			      "'%s' is a kernel target, which the %s engine cannot trace",
			      target->text, spec->engine->name);
	else
		r = engine_kmod.check(error);
	if (r == -ENOENT)
		explain_absence(target, error);
	else if (r == -EPERM)
		error_remedy(error, "run xtraced as root on the host");
	if (r < 0)
		suggest_program(target, error);
	return r;
}

int choose_engine(const struct spec *spec, const struct engine *owner, struct choice *choice,
		  struct error *error)
{
	const bool file_wide = spec->targets.items[0].scope == &scope_file;
	const struct target *kernel = spec_kernel_target(spec);
	int r = file_wide ? check_for_file(spec, error) : 0;

	if (r < 0)
		return r;
	if (kernel)
		return choose_for_kernel(spec, kernel, choice, error);
	if (spec->engine)
		*choice = (struct choice){ spec->engine, "it was asked for", NULL };
	else if (owner)
		*choice = (struct choice){ owner, "another tracing session uses it there", NULL };
	else if (spec->targets.items[0].scope == &scope_launch)
		*choice =
			(struct choice){ &engine_direct, "it is the cheapest for a launch", NULL };
	else if (file_wide)
		*choice =
			engine_kmod.check(error) == 0 ?
				(struct choice){ &engine_kmod, "the module is loaded", NULL } :
				(struct choice){ &engine_bpf, "the module is not available", NULL };
	else
		r = choose_for_running(choice, error);
	r = r ?: choice->engine->check(error);
	if (r == 0 && spec->exits == EXITS_RETURN && !choice->engine->has_return_probes)
		return error_set(error, -ENOTSUP,
				 "leave out --exits, or add --engine=bpf or --engine=kmod",
				 "the %s engine has no return probes", choice->engine->name);
	return r;
}
