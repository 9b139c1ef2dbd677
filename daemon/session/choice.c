// SPDX-License-Identifier: GPL-2.0
#include "session/choice.h"

#include "base/host.h"
#include "session/miss.h"

static void prefer_module(struct choice *choice, const struct engine *fallback, const char *reason)
{
	struct error ignored;

	if (engine_direct_module.check(&ignored) == 0)
		*choice = (struct choice){ &engine_direct_module, reason, fallback, NULL };
}

/* Left to itself, xtrace never stops a running process. */
static int choose_for_running(const struct spec *spec, struct choice *choice, struct error *error)
{
	if (engine_kmod.check(error) == 0) {
		*choice =
			(struct choice){ .engine = &engine_kmod, .reason = "the module is loaded" };
		if (spec->exits == EXITS_RETURN)
			choice->reason = "--exits=return takes the kernel's return probes";
		else
			prefer_module(
				choice, &engine_kmod,
				"the module patches the compiler's sites, with no stop and no trap");
		return 0;
	}
	*choice = (struct choice){
		&engine_bpf, "the module is not available", NULL,
		COST_OF_UPROBES
		"; --engine=direct costs tens of nanoseconds, and stops the process for a moment"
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

static int refuse_for_kernel(const struct spec *spec, const struct target *target,
			     struct error *error)
{
	return error_set(error, -ENOTSUP, "leave out --engine, or use --engine=kmod",
			 "'%s' is a kernel target, which the %s engine cannot trace", target->text,
			 spec->engine->name);
}

static int refuse_return_probes(const struct engine *engine, struct error *error)
{
	return error_set(error, -ENOTSUP, "leave out --exits, or add --engine=bpf or --engine=kmod",
			 "the %s engine has no return probes", engine->name);
}

int choice_check_request(const struct spec *spec, struct error *error)
{
	const struct target *kernel = spec_kernel_target(spec);

	if (kernel && spec->engine && !spec->engine->attach_kernel)
		return refuse_for_kernel(spec, kernel, error);
	if (spec->engine && spec->exits == EXITS_RETURN && !spec->engine->has_return_probes)
		return refuse_return_probes(spec->engine, error);
	return spec->targets.items[0].scope == &scope_file ? check_for_file(spec, error) : 0;
}

static int check_for_kernel(const struct spec *spec, const struct target *target,
			    struct error *error)
{
	int r = host_check_tracing(error);

	if (r < 0)
		return r;
	if (spec->engine && !spec->engine->attach_kernel)
		r = refuse_for_kernel(spec, target, error);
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

static bool has_only_kernel_targets(const struct spec *spec)
{
	for (size_t i = 0; i < spec->targets.count; i++)
		if (!spec->targets.items[i].scope->in_kernel)
			return false;
	return true;
}

static struct choice choose_for_file(void)
{
	struct error ignored;

	if (engine_kmod.check(&ignored) < 0)
		return (struct choice){ .engine = &engine_bpf,
					.reason = "the module is not available" };
	return (struct choice){
		.engine = &engine_kmod,
		.reason = "a file: target reaches every process, which no patch can"
	};
}

static bool may_serve(const struct spec *spec, const struct engine *engine)
{
	struct error ignored;

	if (engine->patches_code &&
	    (spec->exits == EXITS_RETURN || spec->targets.items[0].scope == &scope_file))
		return false;
	return limits_allow_engine(spec->limits, engine) && engine->check(&ignored) == 0;
}

/* A host that allows no uprobes has accepted the stops. */
static const struct engine *first_allowed(const struct spec *spec)
{
	static const struct engine *const engines[] = { &engine_kmod, &engine_bpf, &engine_direct };

	for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
		if (may_serve(spec, engines[i]))
			return engines[i];
	return NULL;
}

/* @r is the result of the free choice. */
static int keep_within_limits(const struct spec *spec, struct choice *choice, int r,
			      struct error *error)
{
	const struct engine *allowed;

	if (choice->fallback && !limits_allow_engine(spec->limits, choice->fallback))
		choice->fallback = first_allowed(spec);
	if (limits_allow_engine(spec->limits, choice->engine))
		return r;
	allowed = first_allowed(spec);
	if (!allowed)
		return limits_refuse_engine(spec->limits, choice->engine->name, error);
	*choice = (struct choice){ .engine = allowed,
				   .reason = "the host's 'engines' setting allows it" };
	return 0;
}

int choose_engine(const struct spec *spec, struct choice *choice, struct error *error)
{
	const struct scope *scope = spec->targets.items[0].scope;
	const struct target *kernel = spec_kernel_target(spec);
	int r = scope == &scope_file ? check_for_file(spec, error) : 0;

	if (r == 0 && kernel)
		r = check_for_kernel(spec, kernel, error);
	if (r < 0)
		return r;
	if (has_only_kernel_targets(spec))
		*choice = (struct choice){ .engine = &engine_kmod, .reason = REASON_KERNEL };
	else if (spec->engine)
		*choice = (struct choice){ .engine = spec->engine, .reason = "it was asked for" };
	else if (scope == &scope_launch)
		*choice = (struct choice){ .engine = &engine_direct,
					   .reason = "it is the cheapest for a launch" };
	else if (scope == &scope_file)
		*choice = choose_for_file();
	else
		r = choose_for_running(spec, choice, error);
	if (spec->engine == &engine_direct && scope != &scope_launch)
		prefer_module(choice, &engine_direct,
			      "it was asked for, and the module gets in with no stop");
	r = keep_within_limits(spec, choice, r, error) ?: choice->engine->check(error);
	if (r == 0 && spec->exits == EXITS_RETURN && !choice->engine->has_return_probes)
		return refuse_return_probes(choice->engine, error);
	return r;
}
