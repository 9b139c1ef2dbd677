// SPDX-License-Identifier: GPL-2.0
#include "session/request.h"

#include <errno.h>
#include <string.h>

static int copy_text(char **to, const char *from)
{
	*to = from ? strdup(from) : NULL;
	return from && !*to ? -ENOMEM : 0;
}

int request_copy(struct request *to, const struct request *from)
{
	*to = (struct request){ .count_only = from->count_only, .children = from->children };
	if (strings_add_all(&to->targets, &from->targets) < 0 ||
	    strings_add_all(&to->patterns, &from->patterns) < 0 ||
	    strings_add_all(&to->excludes, &from->excludes) < 0 ||
	    strings_add_all(&to->debug_dirs, &from->debug_dirs) < 0 ||
	    copy_text(&to->name, from->name) < 0 || copy_text(&to->engine, from->engine) < 0 ||
	    copy_text(&to->exits, from->exits) < 0 || copy_text(&to->budget, from->budget) < 0) {
		request_clear(to);
		return -ENOMEM;
	}
	return 0;
}

void request_clear(struct request *request)
{
	strings_clear(&request->targets);
	strings_clear(&request->patterns);
	strings_clear(&request->excludes);
	strings_clear(&request->debug_dirs);
	free(request->name);
	free(request->engine);
	free(request->exits);
	free(request->budget);
	*request = (struct request){};
}
