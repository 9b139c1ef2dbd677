// SPDX-License-Identifier: GPL-2.0
#include "config/check.h"

#include "session/choice.h"

int check_rule(const struct request *request, struct error *error)
{
	struct spec spec;
	int r;

	if (!request->targets.count)
		return error_set(error, -EINVAL, "add a line such as 'target = unit:nginx/ngx_*'",
				 "rule '%s' has no target", request->name);
	r = spec_parse(request, 0, &spec, error);
	/* The host has no control groups, or none yet. */
	r = r == -ENOTSUP ? 0 : r ?: choice_check_request(&spec, error);
	spec_clear(&spec);
	return r;
}

int check_part(const struct request *part, struct error *error)
{
	static char kernel[] = "kernel", any[] = "*";
	char *target = kernel, *pattern = any;
	struct request whole = *part;
	struct spec spec;
	int r;

	/* A target that goes with every option that is left. */
	if (!whole.targets.count)
		whole.targets = (struct strings){ .items = &target, .count = 1 };
	if (!whole.patterns.count)
		whole.patterns = (struct strings){ .items = &pattern, .count = 1 };
	whole.children = false;
	whole.is_rule = true;
	r = spec_parse(&whole, 0, &spec, error);
	spec_clear(&spec);
	return r == -ENOTSUP ? 0 : r;
}

int check_denial(const char *text, struct error *error)
{
	CLEANUP(limits_clear) struct limits limits = {};
	char *item = (char *)text;
	const struct policy policy = { .denied = { .items = &item, .count = 1 } };

	return limits_parse(&policy, &limits, error);
}

int check_allowed(const struct policy *policy, const struct request *request, struct error *error)
{
	CLEANUP(limits_clear) struct limits limits = {};
	struct spec spec;
	int r = 0;

	if (spec_parse(request, 0, &spec, error) == 0)
		r = limits_parse(policy, &limits, error) ?:
							   limits_check_spec(&limits, &spec, error);
	spec_clear(&spec);
	return r;
}
