// SPDX-License-Identifier: GPL-2.0
#include "api/http/pages.h"

#include <string.h>

int gather_snapshots(struct tracer *tracer, const struct selection *selection,
		     struct snapshots *snapshots, struct error *error)
{
	CLEANUP(strings_clear) struct strings names = {};

	if (tracer_list_recent(tracer, selection->ended_within_ns, &names) < 0 ||
	    ARRAY_RESERVE(snapshots, snapshots->count + names.count) < 0)
		return error_memory(error);
	for (size_t i = 0; i < names.count; i++) {
		int r;

		if (selection->name && strcmp(selection->name, names.items[i]) != 0)
			continue;
		r = tracer_snapshot(tracer, names.items[i], selection->detail,
				    &snapshots->items[snapshots->count], error);
		if (r < 0)
			return r;
		snapshots->count++;
	}
	return 0;
}
