// SPDX-License-Identifier: GPL-2.0
#include "export/stacks.h"

#include "base/text.h"

struct site_label site_label(uint32_t site)
{
	struct site_label label = {};

	if (site)
		snprintf(label.text, sizeof(label.text), " [from +%#x]", site);
	return label;
}

int stacks_check(const struct snapshot *snapshot, bool by_calls, struct error *error)
{
	bool called = false;

	for (size_t i = 0; i < snapshot->nodes.count; i++)
		if (node_value(&snapshot->nodes.items[i], by_calls))
			return 0;
	for (size_t i = 0; i < snapshot->functions.count; i++)
		called |= snapshot->functions.items[i].calls > 0;
	if (snapshot->count_only)
		return error_set(error, -ENODATA, "trace again without --count",
				 "there are no call stacks, since counting does not see callers");
	if (snapshot->nodes.count && !by_calls)
		return error_set(error, -ENODATA, "trace for longer, or export --value calls",
				 "no call in the tree has been timed");
	if (called)
		return error_set(
			error, -ENODATA, "see the counts with 'xtracectl report'",
			"there are no call stacks: no call was timed, or none beneath a root");
	return error_set(error, -ENODATA, "give the target some work, or trace more functions",
			 "there are no call stacks, since no traced function was called");
}

int stacks_names(const struct snapshot *snapshot, struct strings *names)
{
	for (size_t i = 0; i < snapshot->functions.count; i++) {
		const char *name = snapshot->functions.items[i].label.name;
		CLEANUP(free) char *escaped = text_escape(name && *name ? name : "[unnamed]");

		if (!escaped || strings_add(names, escaped) < 0)
			return -ENOMEM;
	}
	return strings_add(names, "[calls past the tree's limit]") < 0 ? -ENOMEM : 0;
}
